// Gather and scatter describe one kind of access under different attribute names.
#pragma once

#include "graph/instruction.h"

namespace hloom {

// The *windows* are a gather's result or a scatter's updates.
struct IndexRoles {
  AttributeKey<IntList> window;     // Dimensions of the windows that run within one window.
  AttributeKey<IntList> collapsed;  // Of the operand: one element wide, and absent from a window.
  AttributeKey<IntList> indexed;    // Of the operand: what each part of an index vector moves.
  AttributeKey<IntList> operand_batch;
  AttributeKey<IntList> indices_batch;
};

inline IndexRoles IndexRolesOf(const Instruction& instruction) {
  if (instruction.Is(Opcode::kGather)) {
    return {attr::kOffsetDims, attr::kCollapsedSliceDims, attr::kStartIndexMap,
            attr::kOperandBatchingDims, attr::kStartIndicesBatchingDims};
  }
  return {attr::kUpdateWindowDims, attr::kInsertedWindowDims, attr::kScatterDimsToOperandDims,
          attr::kInputBatchingDims, attr::kScatterIndicesBatchingDims};
}

}  // namespace hloom
