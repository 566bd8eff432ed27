// The way passes create instructions.
#pragma once

#include <initializer_list>
#include <span>

#include "graph/module.h"

namespace hloom {

// Inserts at one place. What it makes has a fresh name, and the metadata and source position of
// `origin`, so that messages still name the user's line.
class Builder {
 public:
  // Ahead of `before`, or at the end if that is null.
  Builder(Computation& computation, Instruction* before, const Instruction* origin = nullptr);
  static Builder Before(Instruction& origin) { return {origin.parent(), &origin, &origin}; }
  static Builder After(Instruction& origin) { return {origin.parent(), origin.next(), &origin}; }

  Computation& computation() const { return *computation_; }
  Instruction* before() const { return before_; }

  Instruction& Add(InstructionSpec spec);
  Instruction& Add(Opcode opcode, Shape shape, std::span<Instruction* const> operands,
                   Attributes attributes = {}) {
    return Add({opcode, shape, operands, attributes});
  }
  Instruction& Add(Opcode opcode, Shape shape, std::initializer_list<Instruction*> operands,
                   Attributes attributes = {}) {
    return Add({opcode, shape, std::span(operands.begin(), operands.size()), attributes});
  }
  // `original` with other operands, and its own annotations.
  Instruction& Clone(const Instruction& original, std::span<Instruction* const> operands);

  Instruction& Parameter(Shape shape);  // The next one.
  Instruction& Constant(Literal literal);
  Instruction& Integer(ElementType type, int64_t value) {
    return Constant(Literal::OfInteger(type, value));
  }
  Instruction& Tuple(std::span<Instruction* const> elements);
  Instruction& Element(Instruction& tuple, int64_t index);
  Instruction& Copy(Instruction& value, Shape shape) { return Add(Opcode::kCopy, shape, {&value}); }
  Instruction& Binary(Opcode opcode, Instruction& a, Instruction& b) {
    return Add(opcode, a.shape(), {&a, &b});
  }
  Instruction& AllocateBuffer(Shape shape);

  // These give row-major results, and `value` itself where they would change nothing.
  Instruction& Convert(Instruction& value, ElementType type);
  Instruction& Reshape(Instruction& value, IntSpan dimensions);
  Instruction& Transpose(Instruction& value, const IntList& permutation);
  Instruction& Broadcast(Instruction& value, IntSpan dimensions, const IntList& mapping);
  Instruction& Reduce(Instruction& value, Instruction& initial, const IntList& dimensions,
                      Computation& reducer);

 private:
  Computation* computation_;
  Instruction* before_;
  const Instruction* origin_;
  const Annotations* annotations_ = nullptr;
};

// A computation that applies a binary opcode to two scalars.
Computation& AddReducer(Module& module, Opcode opcode, ElementType type);

}  // namespace hloom
