// From an instruction to its kernels, with logical subscripts.
#pragma once

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "emit/cuda/ir/kernel.h"
#include "graph/instruction.h"

namespace hloom::cuda {

// An instruction that WhyNoKernel() accepts, and how its operands arrive.
struct KernelSite {
  const Instruction* instruction = nullptr;
  // The host scalars, by operand number and leaf, each with the type that the host holds it in.
  std::map<std::pair<int, int>, ElementType> by_value;
};

// To be launched in this order; at most KernelLaunches() of them. A kernel's name is only a stem.
// The Refusal has no location.
absl::StatusOr<std::vector<Kernel>> GenerateKernels(const KernelSite& site);

}  // namespace hloom::cuda
