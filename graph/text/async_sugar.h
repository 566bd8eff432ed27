// dynamic-slice-start(...) is short for an async-start around a computation that holds only a
// dynamic-slice; likewise -update and -done.
#pragma once

#include <optional>
#include <string_view>

#include "graph/module.h"

namespace hloom {

struct OpcodeSpelling {
  Opcode opcode;
  std::optional<Opcode> wrapped;
};

OpcodeSpelling ReadOpcode(std::string_view text);

// Moves the operation and its attributes out of `start` into a new computation, which the caller
// makes its only callee. The shape of `start` has at least two elements.
Computation& WrapInAsyncComputation(Module& module, InstructionSpec& start, Opcode wrapped);

// Whether it was written inside its caller, and still can be.
bool IsSugared(const Computation& computation);
// The operation that an async start, update or done is written as one with; else null.
const Instruction* SugaredOperation(const Instruction& instruction);

}  // namespace hloom
