// Proves, by counting, that memory from AllocateBuffer is read before it is all written.
#pragma once

#include <vector>

#include "graph/analysis/dataflow.h"

namespace hloom {

struct UninitializedRead {
  const Instruction* allocation;
  const Instruction* reader;  // Arithmetic in the entry, or its root.
  int64_t unwritten;          // A lower bound, in elements.
};

// Only what is certain: the updates on the way, with loops multiplied out, hold fewer elements
// than the buffer, and the reader always runs and takes in all of it.
std::vector<UninitializedRead> FindUninitializedReads(const Module& module,
                                                      const Dataflow& dataflow);

}  // namespace hloom
