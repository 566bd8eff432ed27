// Which element of an operand a window, a padding or an index vector reaches, and when it is there.
#pragma once

#include "emit/cuda/kernels/elements.h"

namespace hloom::cuda {

// `index` means something only where `exists` holds.
struct GuardedIndex {
  Condition exists;
  IndexList index;

  // Appends the dimension's index for place `at` among `extent` elements that lie `spacing` apart.
  void Append(const Index& at, int64_t extent, int64_t spacing = 1);
};

// a + sign * b.
IndexList Shifted(IndexList a, const IndexList& b, int sign);

IntList WindowSizes(const Instruction& op);
// The element under `offset` of the window at `place`, in an array of `extents`.
GuardedIndex InWindow(const Instruction& op, IntSpan extents, const IndexList& place,
                      const IndexList& offset);

// The operand element for an element of a gather's result, whose starts are clamped, or of a
// scatter's updates, which exists only if its whole window does.
GuardedIndex IndexedElement(Elements& elements, const Instruction& op, const IndexList& index);

// The element, or `otherwise` where it does not exist.
Scalar ElementOr(Elements& elements, const Instruction& node, const GuardedIndex& at,
                 absl::FunctionRef<Scalar()> otherwise);

}  // namespace hloom::cuda
