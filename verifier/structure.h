// What must hold before shapes mean anything, and XLA's rules for fused and async computations.
#pragma once

#include "verifier/finding.h"

namespace hloom {

// Names, order, the entry's signature, async pairs, and fused and async computations.
void CheckStructure(const Module& module, Findings& findings);

// Whether the instruction has the operand count, attributes and callees that its opcode needs.
bool CheckForm(const Instruction& instruction, Findings& findings);

}  // namespace hloom
