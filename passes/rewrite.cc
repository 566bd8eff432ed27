#include "passes/rewrite.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/analysis/views.h"
#include "graph/check.h"
#include "graph/custom_calls.h"

namespace hloom {
namespace {

bool IsDead(const Instruction& instruction, const SideEffects& effects) {
  if (instruction.is_erased() || instruction.HasUses() || instruction.IsRoot() ||
      instruction.Is(Opcode::kParameter) || instruction.IsOpaque() ||
      instruction.HasControlSuccessors() || effects.Has(instruction)) {
    return false;
  }
  // A start that has to stay needs its done.
  if (!instruction.HasTrait(kAsyncDone)) return true;
  const Instruction& start = instruction.operand(0);
  return start.HasTrait(kAsyncStart) && start.SoleUser() != nullptr && !start.IsPinned();
}

Instruction& ReplaceLeavesFrom(Builder& build, Instruction& value, int first,
                               const std::function<bool(int)>& wants,
                               const std::function<Instruction&(int, Instruction&)>& replace) {
  const Shape shape = value.shape();
  bool any = false;
  for (int leaf = 0; leaf < shape.leaf_count() && !any; ++leaf) any = wants(first + leaf);
  if (!any) return value;
  if (!shape.IsTuple()) return replace(first, value);
  std::vector<Instruction*> elements;
  elements.reserve(shape.elements().size());
  for (int i = 0; i < shape.elements().size(); ++i) {
    elements.push_back(&ReplaceLeavesFrom(build, ElementOf(build, value, i),
                                          first + shape.first_leaf_of(i), wants, replace));
  }
  return build.Tuple(elements);
}

}  // namespace

void EraseIfDead(Instruction& instruction, const SideEffects& effects) {
  if (!IsDead(instruction, effects)) return;
  for (std::vector<Instruction*> pending = {&instruction}; !pending.empty();) {
    Instruction& next = *pending.back();
    pending.pop_back();
    if (!IsDead(next, effects)) continue;
    for (Instruction& operand : next.operands()) pending.push_back(&operand);
    next.parent().Erase(next);
  }
}

bool RemoveDeadCode(Computation& computation, const SideEffects& effects) {
  const int before = computation.instruction_count();
  for (Instruction& instruction : computation.reversed()) {
    if (IsDead(instruction, effects)) computation.Erase(instruction);
  }
  return computation.instruction_count() < before;
}

bool RemoveDeadCode(Module& module) {
  const SideEffects effects(module);
  const CallGraph calls(module);
  bool changed = false;
  for (Computation* computation : calls.sequential()) {
    changed |= RemoveDeadCode(*computation, effects);
  }
  return changed;
}

Instruction& Morph(Instruction& original, Opcode opcode, Shape shape,
                   std::span<Instruction* const> operands, Attributes attributes) {
  HLOOM_CHECK(!original.HasControlEdges());
  Computation& computation = original.parent();
  Instruction& heir = computation.Add({.opcode = opcode,
                                       .shape = shape,
                                       .operands = operands,
                                       .attributes = attributes,
                                       .annotations = &original.annotations(),
                                       .name = original.name(),
                                       .source_offset = original.source_offset()},
                                      &original);
  computation.ReplaceAllUses(original, heir);
  computation.Erase(original);
  return heir;
}

void DropControlEdgesThrough(Instruction& instruction) {
  for (Instruction* later = instruction.next(); instruction.HasControlSuccessors();
       later = later->next()) {
    const std::span<Instruction* const> old = later->control_predecessors();
    if (std::ranges::count(old, &instruction) == 0) continue;
    std::vector<Instruction*> kept(old.begin(), old.end());
    std::erase(kept, &instruction);
    for (Instruction* earlier : instruction.control_predecessors()) {
      if (std::ranges::count(kept, earlier) == 0) kept.push_back(earlier);
    }
    instruction.parent().SetControlPredecessors(*later, kept);
  }
}

void ReorderAround(Computation& computation, std::vector<Instruction*> order) {
  order.insert(order.begin(), computation.parameters().begin(), computation.parameters().end());
  InstructionMap<bool> listed(computation);
  for (const Instruction* instruction : order) listed[*instruction] = true;
  for (Instruction& instruction : computation.instructions()) {
    if (!listed[instruction]) order.push_back(&instruction);
  }
  computation.Reorder(order);
  HLOOM_CHECK(computation.SortByDependencies());
}

Instruction& ElementOf(Builder& build, Instruction& tuple, int64_t index) {
  return tuple.Is(Opcode::kTuple) ? tuple.operand(index) : build.Element(tuple, index);
}

Instruction& ReplaceLeaves(Builder& build, Instruction& value,
                           const std::function<bool(int)>& wants,
                           const std::function<Instruction&(int, Instruction&)>& replace) {
  return ReplaceLeavesFrom(build, value, 0, wants, replace);
}

void RederiveShape(Instruction& plumbing) {
  if (plumbing.Is(Opcode::kTuple)) {
    std::vector<Shape> shapes;
    shapes.reserve(plumbing.operand_count());
    for (const Instruction& operand : plumbing.operands()) shapes.push_back(operand.shape());
    if (shapes != plumbing.shape().elements()) plumbing.set_shape(Shape::Tuple(shapes));
    return;
  }
  const Shape operand = plumbing.operand(0).shape();
  if (plumbing.Is(Opcode::kGetTupleElement)) {
    plumbing.set_shape(operand.element(plumbing.Get(attr::kIndex)));
  } else if (!plumbing.Is(Opcode::kBitcast)) {
    plumbing.set_shape(operand);
  } else if (operand.IsOnHost() != plumbing.shape().IsOnHost()) {
    plumbing.set_shape(plumbing.shape().InSpace(operand.memory_space()));
  }
}

Instruction& SkipBitcasts(Instruction& instruction) {
  return const_cast<Instruction&>(SkipBitcasts(std::as_const(instruction)));
}

Instruction* SplatSource(Instruction& value) {
  Instruction& source =
      value.Is(Opcode::kBroadcast) && !value.IsPinned() ? value.operand(0) : value;
  return source.shape().IsScalar() ? &source : nullptr;
}

const Literal* SplatConstant(Instruction& value) {
  const Instruction* source = SplatSource(value);
  return source != nullptr && source->Is(Opcode::kConstant) && !source->literal().is_elided
             ? &source->literal()
             : nullptr;
}

bool IsFill(const Instruction& instruction) {
  if (instruction.IsPinned() || !instruction.shape().IsArray()) return false;
  if (instruction.Is(Opcode::kBroadcast)) return instruction.operand(0).Is(Opcode::kConstant);
  return instruction.Is(Opcode::kIota) || instruction.IsCustomCall(kAllocateBuffer) ||
         (instruction.Is(Opcode::kFusion) && instruction.operand_count() == 0 &&
          instruction.callee().instruction_count() <= 4);
}

Instruction& CloneFill(Builder& build, const Instruction& fill) {
  Instruction& clone = build.Clone(fill, fill.OperandList());
  if (fill.Is(Opcode::kFusion)) {
    Computation& computation = build.computation();
    computation.SetCallees(clone,
                           std::array{&computation.module().CloneComputation(fill.callee())});
  }
  return clone;
}

std::optional<Opcode> ReducerOpcode(const Computation& reducer) {
  const Instruction& root = reducer.root();
  const bool is_plain = reducer.parameters().size() == 2 && root.HasTrait(kCommutative) &&
                        root.operand(0).Is(Opcode::kParameter) &&
                        root.operand(1).Is(Opcode::kParameter) &&
                        &root.operand(0) != &root.operand(1);
  return is_plain ? std::optional(root.opcode()) : std::nullopt;
}

std::optional<Literal> IdentityOf(Opcode opcode, ElementType type) {
  if (IsFloat(type)) {
    if (InfoOf(type).specials != FloatSpecials::kIeee) return std::nullopt;
    if (opcode == Opcode::kAdd) return Literal::OfFloat(type, -0.0);
    if (opcode == Opcode::kMultiply) return Literal::OfFloat(type, 1);
    if (opcode == Opcode::kMaximum) return Literal::OfFloat(type, -INFINITY);
    if (opcode == Opcode::kMinimum) return Literal::OfFloat(type, INFINITY);
    return std::nullopt;
  }
  if (!IsIntegerOrPred(type) || (IsInteger(type) && BitWidth(type) < 8)) return std::nullopt;
  const int64_t all_ones = type == ElementType::kPred ? 1 : -1;
  const int64_t lowest = IsSigned(type) ? INT64_MIN >> (64 - BitWidth(type)) : 0;
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kOr:
    case Opcode::kXor:
      return Literal::OfInteger(type, 0);
    case Opcode::kMultiply:
      return Literal::OfInteger(type, 1);
    case Opcode::kAnd:
      return Literal::OfInteger(type, all_ones);
    case Opcode::kMaximum:
      return Literal::OfInteger(type, lowest);
    case Opcode::kMinimum:
      return Literal::OfInteger(type, lowest ^ all_ones);
    default:
      return std::nullopt;
  }
}

IntList Iota(int64_t count) {
  IntList list(count);
  std::iota(list.begin(), list.end(), 0);
  return list;
}

IntList Inverse(const IntList& permutation) {
  IntList inverse(permutation.size());
  for (int64_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = i;
  return inverse;
}

int64_t DimensionAfterReshape(IntSpan from, IntSpan to, int64_t d) {
  const int64_t before =
      std::accumulate(from.begin(), from.begin() + d, int64_t{1}, std::multiplies());
  int64_t product = 1;
  for (int64_t other = 0; other < to.size() && product <= before; product *= to[other++]) {
    if (product == before && to[other] == from[d]) return other;
  }
  return -1;
}

}  // namespace hloom
