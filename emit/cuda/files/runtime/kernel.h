// A compiled kernel, as the host code knows it.
#pragma once

#include <stdint.h>

namespace bundle {

struct Kernel {
  const char* name;
  const void* entry;  // What cudaLaunchKernel() takes.
  int64_t blocks;
  int threads;
  int shared_bytes;
};

}  // namespace bundle
