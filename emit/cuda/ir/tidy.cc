// The last lowering steps, which change how a kernel is written but not what it does.
#include <algorithm>
#include <ranges>

#include "emit/cuda/ir/lowering.h"

namespace hloom::cuda {
namespace {

class DigitNamer {
 public:
  explicit DigitNamer(Kernel& kernel) : kernel_(kernel) {}

  void Rewrite(Body& body) {
    const size_t visible = named_.size();
    Body rewritten;
    for (Statement& statement : body) {
      for (Index& index : statement.indices) index = WithVariables(index, rewritten);
      Rewrite(statement.body);
      rewritten.push_back(std::move(statement));
    }
    body = std::move(rewritten);
    for (; named_.size() > visible; named_.pop_back()) variables_.erase(named_.back());
  }

 private:
  Index WithVariables(const Index& index, Body& definitions) {
    Index sum = index.constant();
    for (const auto& [atom, factor] : index.terms()) {
      sum = sum + Index(atom->IsDigit() ? VariableFor(*atom, definitions) : *atom, factor);
    }
    return sum;
  }

  const Atom& VariableFor(const Atom& digit, Body& definitions) {
    if (const auto found = variables_.find(&digit); found != variables_.end())
      return *found->second;
    const Index base = WithVariables(digit.base, definitions);
    const Atom& variable = kernel_.AddIndex("i", digit.min, digit.max);
    definitions.push_back(
        {.kind = Statement::kLet,
         .result = HolderOf(variable),
         .indices = {Index(kernel_.atoms->Digit(base, digit.divisor, digit.modulus))}});
    variables_[&digit] = &variable;
    named_.push_back(&digit);
    return variable;
  }

  Kernel& kernel_;
  absl::flat_hash_map<const Atom*, const Atom*> variables_;
  std::vector<const Atom*> named_;
};

// Walks backwards, so every use of a value is seen before its definition.
class Pruner {
 public:
  explicit Pruner(const Kernel& kernel)
      : used_scalars_(kernel.scalars.size()), used_buffers_(kernel.buffers.size()) {}

  bool IsUsed(Scalar scalar) const { return used_scalars_[static_cast<int>(scalar)]; }
  bool IsUsed(Buffer buffer) const { return used_buffers_[static_cast<int>(buffer)]; }

  void Sweep(Body& body) {
    Body kept;
    for (Statement& statement : std::views::reverse(body)) {
      if (statement.kind == Statement::kAtomicUpdate) MarkInputs(statement);
      Sweep(statement.body);
      if (!IsNeeded(statement)) continue;
      MarkInputs(statement);
      kept.push_back(std::move(statement));
    }
    std::ranges::reverse(kept);
    body = std::move(kept);
  }

 private:
  bool IsNeeded(const Statement& statement) const {
    switch (statement.kind) {
      case Statement::kCall:
      case Statement::kLet:
      case Statement::kLoad:
        return IsUsed(statement.result);
      case Statement::kAllocate:
        return IsUsed(statement.buffer);
      case Statement::kLoadVector:
        return IsUsed(statement.lanes);
      case Statement::kIf:
      case Statement::kFor:
      case Statement::kLanes:
        return !statement.body.empty();
      default:
        return true;
    }
  }

  void MarkInputs(const Statement& statement) {
    for (Scalar operand : statement.operands) used_scalars_[static_cast<int>(operand)] = true;
    for (const Index& index : statement.indices) MarkVariables(index);
    for (Buffer buffer : {statement.buffer, statement.lanes}) {
      if (buffer != Buffer::kNone) used_buffers_[static_cast<int>(buffer)] = true;
    }
  }

  void MarkVariables(const Index& index) {
    for (const Index::Term& term : index.terms()) {
      if (term.atom->IsDigit()) {
        MarkVariables(term.atom->base);
      } else {
        used_scalars_[term.atom->variable] = true;
      }
    }
  }

  std::vector<bool> used_scalars_;
  std::vector<bool> used_buffers_;
};

// No partial sum of the terms, in any order, is further from 0 than this.
int64_t MagnitudeOf(const Index& index) {
  int64_t sum = std::abs(index.constant());
  int64_t inner = 0;
  for (const auto& [atom, factor] : index.terms()) {
    sum += std::abs(factor) * std::max(std::abs(atom->min), std::abs(atom->max));
    if (atom->IsDigit()) inner = std::max(inner, MagnitudeOf(atom->base));
  }
  return std::max(sum, inner);
}

bool NeedsWideIndices(const Body& body) {
  return std::ranges::any_of(body, [](const Statement& statement) {
    return NeedsWideIndices(statement.body) ||
           std::ranges::any_of(statement.indices,
                               [](const Index& index) { return MagnitudeOf(index) > INT32_MAX; });
  });
}

}  // namespace

void NameDigits(Kernel& kernel) { DigitNamer(kernel).Rewrite(kernel.body); }

void Prune(Kernel& kernel) {
  Pruner pruner(kernel);
  pruner.Sweep(kernel.body);
  std::erase_if(kernel.parameters, [&](const KernelParameter& parameter) {
    return parameter.buffer != Buffer::kNone ? !pruner.IsUsed(parameter.buffer)
                                             : !pruner.IsUsed(parameter.scalar);
  });
}

void NarrowIndices(Kernel& kernel) { kernel.has_wide_indices = NeedsWideIndices(kernel.body); }

}  // namespace hloom::cuda
