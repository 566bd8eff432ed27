#include "graph/analysis/kernel_support.h"

#include "graph/analysis/kernel_form.h"
#include "graph/strings.h"

namespace hloom {

bool IsElemental(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kConstant:
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kIota:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return true;
    default:
      return instruction.shape().IsArray() && instruction.HasTrait(kElementwise | kMovesData);
  }
}

std::string WhyNoKernel(const Instruction& instruction) {
  if (instruction.Is(Opcode::kFusion) || instruction.Is(Opcode::kScatter) ||
      IsElemental(instruction)) {
    return "";
  }
  return StrCat("there is no kernel for ", instruction.opcode_text());
}

int KernelLaunches(const Instruction& /*instruction*/) { return 1; }

int64_t KernelScratchBytes(const Instruction& /*instruction*/) { return 0; }

}  // namespace hloom
