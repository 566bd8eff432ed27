// A module to HLO text that XLA reads.
#pragma once

#include <string>

#include "graph/module.h"

namespace hloom {

std::string PrintModule(const Module& module);
// One line without indentation or metadata, for messages.
std::string PrintInstruction(const Instruction& instruction);

}  // namespace hloom
