// What the CUDA emitter can make a kernel of, and at what cost. Fusion forms nothing else.
#pragma once

#include <string>

#include "graph/instruction.h"

namespace hloom {

// Whether any one element of the result can be computed alone, from elements of the operands, if
// need be in a serial loop. Such an op can stand anywhere in a fusion.
bool IsElemental(const Instruction& instruction);
// Why a bare op or a fusion cannot become kernels; empty if it can.
std::string WhyNoKernel(const Instruction& instruction);
int KernelLaunches(const Instruction& instruction);
// Device memory that it needs while it runs, beside its operands and results.
int64_t KernelScratchBytes(const Instruction& instruction);

}  // namespace hloom
