// How each instruction of a sequential computation runs.
#pragma once

#include <string>

#include "graph/analysis/loops.h"

namespace hloom {

enum class ExecutionKind : uint8_t {
  kNothing,      // A view, a parameter, a constant, AllocateBuffer, or an empty result.
  kHostScalar,   // See Loops.
  kKernel,       // See KernelForm and kernel_support.h. Device-to-device copies are kernels too.
  kLibraryCall,  // See MatmulOf().
  kTransfer,     // See TransferOf(). An async start only issues it.
  kTransferDone,
  kControlFlow,
  kCustomCall,  // The user links it.
  kUnsupported,
};

struct Execution {
  ExecutionKind kind = ExecutionKind::kNothing;
  int launches = 0;  // Also of an unsupported op that a GPU would run as a kernel.
  int64_t scratch_bytes = 0;
};

Execution ExecutionOf(const Instruction& instruction, const Loops& loops);
// The cause, and the cure if there is one.
std::string WhyUnsupported(const Instruction& instruction);

}  // namespace hloom
