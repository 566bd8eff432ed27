#include "emit/cuda/ir/kernel.h"

#include "graph/strings.h"

namespace hloom::cuda {

std::string Kernel::FreshName(std::string_view stem) const {
  return StrCat(stem, "_", scalars.size() + buffers.size());
}

Scalar Kernel::Add(ScalarInfo scalar) {
  scalars.push_back(std::move(scalar));
  return static_cast<Scalar>(scalars.size() - 1);
}

Buffer Kernel::Add(BufferInfo buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<Buffer>(buffers.size() - 1);
}

const Atom& Kernel::AddIndex(std::string_view stem, int64_t min, int64_t max) {
  const Scalar holder = Add(ScalarInfo{FreshName(stem), ElementType::kS64, true});
  return atoms->Variable(static_cast<int>(holder), min, max);
}

}  // namespace hloom::cuda
