// Writes a kernel as text. It decides nothing.
#pragma once

#include <string>

#include "emit/cuda/ir/kernel.h"

namespace hloom::cuda {

// A lowered kernel gives CUDA C++. Before flattening, subscripts read `x[i, j]`.
std::string KernelText(const Kernel& kernel);

}  // namespace hloom::cuda
