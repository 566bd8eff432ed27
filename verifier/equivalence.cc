#include "verifier/equivalence.h"

#include <algorithm>
#include <cmath>

#include "graph/check.h"
#include "graph/eval/arguments.h"
#include "graph/eval/evaluate.h"
#include "graph/strings.h"

namespace hloom {
namespace {

// Floats, counting each part of a complex number.
int64_t FloatCount(const Literal& array) {
  const ElementType part = ComponentType(array.shape.type());
  return IsFloat(part) ? std::ssize(array.bytes) / ByteWidth(part) : 0;
}

bool HasNan(const Literal& array) {
  for (int64_t i = 0; i < FloatCount(array); ++i) {
    if (std::isnan(array.FloatAt(i))) return true;
  }
  return false;
}

// The narrowest float that the module computes in limits all results: an f32 loss that was summed
// from bf16 is only as exact as bf16.
double ToleranceOf(const Module& module) {
  int mantissa_bits = InfoOf(ElementType::kF64).mantissa_bits;
  for (const Computation* computation : module.computations()) {
    for (const Instruction& instruction : computation->instructions()) {
      const ElementType type = ComponentType(instruction.shape().type());
      if (IsFloat(type)) mantissa_bits = std::min(mantissa_bits, InfoOf(type).mantissa_bits);
    }
  }
  if (mantissa_bits > InfoOf(ElementType::kF32).mantissa_bits) return 1e-10;
  if (mantissa_bits > InfoOf(ElementType::kF16).mantissa_bits) return 2e-5;
  return mantissa_bits > InfoOf(ElementType::kBF16).mantissa_bits ? 4e-3 : 3e-2;
}

std::string PositionText(Shape shape, int64_t position) {
  IntList index(shape.rank());
  for (int d = shape.rank(); d-- > 0; position /= shape.dimension(d)) {
    index[d] = position % shape.dimension(d);
  }
  return ShapeIndexText(index);
}

}  // namespace

std::optional<std::string> ArrayDifference(const Literal& expected, const Literal& actual,
                                           double tolerance) {
  const Shape shape = expected.shape;
  if (shape.Plain() != actual.shape.Plain()) {
    return StrCat("is ", actual.shape.plain_text(), ", not ", shape.plain_text());
  }
  if (expected.bytes == actual.bytes) return std::nullopt;
  const int64_t floats = FloatCount(expected);
  double scale = 0;
  for (int64_t i = 0; i < floats; ++i) {
    if (std::isfinite(expected.FloatAt(i))) scale = std::max(scale, std::fabs(expected.FloatAt(i)));
  }
  const auto differs = [&](int64_t i) {
    if (floats == 0) return expected.BitsAt(i) != actual.BitsAt(i);
    const double a = expected.FloatAt(i);
    const double b = actual.FloatAt(i);
    return a != b && !(std::isnan(a) && std::isnan(b)) && !(std::fabs(a - b) <= tolerance * scale);
  };
  const int parts = IsComplex(shape.type()) ? 2 : 1;
  for (int64_t i = 0; i < shape.element_count() * parts; ++i) {
    if (!differs(i)) continue;
    const auto text = [&](const Literal& array) {
      return floats > 0 ? StrCat(array.FloatAt(i)) : StrCat(array.IntegerAt(i));
    };
    return StrCat("has ", text(actual), " at ", PositionText(shape, i / parts), ", not ",
                  text(expected));
  }
  return std::nullopt;
}

absl::StatusOr<Reference> Reference::Of(const Module& module, std::vector<Literal> arguments,
                                        uint64_t seed) {
  HLOOM_RETURN_IF_ERROR(CheckRunnable(module));
  Reference reference;
  reference.tolerance_ = ToleranceOf(module);
  const auto add_trial = [&](std::vector<Literal> given) -> absl::Status {
    HLOOM_ASSIGN_OR_RETURN(std::vector<Literal> results, RunModule(module, given));
    reference.trials_.push_back({std::move(given), std::move(results)});
    return absl::OkStatus();
  };
  HLOOM_RETURN_IF_ERROR(
      add_trial(arguments.empty() ? SeededArguments(module, seed) : std::move(arguments)));
  // A NaN hides differences, and most come from the root or logarithm of a negative argument.
  if (std::ranges::any_of(reference.trials_[0].results, HasNan)) {
    HLOOM_RETURN_IF_ERROR(add_trial(SeededArguments(module, seed, Signs::kPositive)));
  }
  return reference;
}

std::optional<std::string> Reference::Difference(const Module& rewritten) const {
  // A rewrite may cost the interpreter more than the original, which was just within the limits.
  EvalLimits limits;
  limits.bytes *= 2;
  limits.steps *= 4;
  for (const auto& [arguments, expected] : trials_) {
    const absl::StatusOr<std::vector<Literal>> actual = RunModule(rewritten, arguments, limits);
    if (!actual.ok()) return StrCat("the module no longer runs: ", actual.status().message());
    if (actual->size() != expected.size()) {
      return StrCat("there are ", actual->size(), " results, not ", expected.size());
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      if (const auto difference = ArrayDifference(expected[i], (*actual)[i], tolerance_)) {
        return StrCat("result ", i, " ", *difference);
      }
    }
  }
  return std::nullopt;
}

}  // namespace hloom
