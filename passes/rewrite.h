// Small edits and patterns that several passes share.
#pragma once

#include <functional>
#include <optional>

#include "graph/analysis/dataflow.h"
#include "graph/builder.h"

namespace hloom {

// Erases the instruction if nothing needs it, and then likewise its operands.
void EraseIfDead(Instruction& instruction, const SideEffects& effects);
bool RemoveDeadCode(Computation& computation, const SideEffects& effects);
bool RemoveDeadCode(Module& module);

// Puts an instruction of another opcode in `original`'s place, under its name, and erases it.
// The original must have no control edges.
Instruction& Morph(Instruction& original, Opcode opcode, Shape shape,
                   std::span<Instruction* const> operands, Attributes attributes = {});
// Orders its control successors after its control predecessors instead, so that it can be erased.
void DropControlEdgesThrough(Instruction& instruction);
// Makes the list follow `order`. What that leaves out goes right before its first user.
void ReorderAround(Computation& computation, std::vector<Instruction*> order);

// Element `index` of a tuple-shaped value, without a get-tuple-element of a tuple.
Instruction& ElementOf(Builder& build, Instruction& tuple, int64_t index);
// `value` with each leaf for which `wants` holds replaced by what `replace` makes of it.
Instruction& ReplaceLeaves(Builder& build, Instruction& value,
                           const std::function<bool(int leaf)>& wants,
                           const std::function<Instruction&(int leaf, Instruction&)>& replace);
// Makes the shape of a tuple, get-tuple-element, barrier or hint follow from its operands'.
void RederiveShape(Instruction& plumbing);

Instruction& SkipBitcasts(Instruction& instruction);
// The scalar that every element of `value` equals, if it is a scalar or a broadcast of one.
Instruction* SplatSource(Instruction& value);
// The literal of that scalar, if it is a constant of known value.
const Literal* SplatConstant(Instruction& value);
// Whether it makes an array from nothing but constants, so that a clone is as good as a copy.
bool IsFill(const Instruction& instruction);
Instruction& CloneFill(Builder& build, const Instruction& fill);

// The opcode, if the computation only applies it to its two parameters.
std::optional<Opcode> ReducerOpcode(const Computation& reducer);
// The value that the opcode leaves every other unchanged with, if there is one.
std::optional<Literal> IdentityOf(Opcode opcode, ElementType type);

IntList Iota(int64_t count);
IntList Inverse(const IntList& permutation);
// values[i] for each i of `indices`.
template <typename T>
std::vector<T> Picked(const std::vector<T>& values, const IntList& indices) {
  std::vector<T> picked;
  picked.reserve(indices.size());
  for (const int64_t i : indices) picked.push_back(values[i]);
  return picked;
}
// The dimension of `to` that a reshape leaves dimension `d` of `from` as, or -1.
int64_t DimensionAfterReshape(IntSpan from, IntSpan to, int64_t d);

}  // namespace hloom
