#include "graph/eval/arguments.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/eval/scalar.h"

namespace hloom {
namespace {

void AppendLeaves(std::span<const Literal> literals, std::vector<Literal>& leaves) {
  for (const Literal& literal : literals) {
    if (!literal.shape.IsTuple()) leaves.push_back(literal);
    AppendLeaves(literal.elements, leaves);
  }
}

// Without this, a deep model would amplify rounding errors until no two runs agree.
double WeightScale(Shape shape) {
  if (shape.rank() < 2) return 1;
  const int64_t width = std::ranges::max(IntSpan(shape.dimensions()).last(2));
  return width < 64 ? 1 : 2 / std::sqrt(static_cast<double>(width));
}

}  // namespace

std::vector<Shape> ArgumentShapes(const Module& module) {
  return Shape::Tuple(module.header.parameter_shapes).Plain().leaves();
}

std::vector<Literal> Flattened(std::span<const Literal> literals) {
  std::vector<Literal> leaves;
  AppendLeaves(literals, leaves);
  return leaves;
}

std::vector<Literal> SeededArguments(const Module& module, uint64_t seed, Signs signs) {
  // The standard fixes the engine's output, but not that of its distributions.
  std::mt19937_64 random(seed);
  const auto number = [&](double scale) {
    const uint64_t bits = random();
    const double magnitude =
        scale * (1 + 15 * std::ldexp(static_cast<double>(bits >> 11), -53)) / 16;
    return signs == Signs::kMixed && (bits & 1) != 0 ? -magnitude : magnitude;
  };
  std::vector<Literal> arguments;
  for (Shape shape : ArgumentShapes(module)) {
    Literal& array = arguments.emplace_back(Literal::Zeros(shape));
    const uint64_t choices = shape.type() == ElementType::kPred ? 2 : 8;
    const double scale = WeightScale(shape);
    for (int64_t i = 0; shape.IsArray() && i < shape.element_count(); ++i) {
      Store(array, i,
            IsIntegerOrPred(shape.type())
                ? Scalar{.integer = static_cast<int64_t>(random() % choices)}
                : Scalar{.number = {number(scale), IsComplex(shape.type()) ? number(scale) : 0}});
    }
  }
  return arguments;
}

}  // namespace hloom
