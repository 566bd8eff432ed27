// Elements of the ops that are neither elementwise nor views: most need a condition or a loop.
#pragma once

#include "emit/cuda/kernels/elements.h"

namespace hloom::cuda {

// One value, or one for each leaf where the op computes them together.
Scalars CompositeElement(Elements& elements, const Read& read);

// Whether one element takes a serial loop.
bool LoopsForEachElement(const Instruction& op);

}  // namespace hloom::cuda
