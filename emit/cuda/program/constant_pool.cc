#include "emit/cuda/program/constant_pool.h"

#include <algorithm>

#include "emit/cuda/ir/kernel.h"

namespace hloom::cuda {
namespace {

std::string InMemoryOrder(const Literal& array, Shape shape) {
  if (shape.IsRowMajor()) return array.bytes;
  const int width = ByteWidth(shape.type());
  const IntList strides = shape.Strides();
  std::string bytes(array.bytes.size(), '\0');
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    int64_t position = 0;
    for (int64_t d = shape.rank() - 1, rest = i; d >= 0; rest /= shape.dimension(d--)) {
      position += rest % shape.dimension(d) * strides[d];
    }
    std::copy_n(&array.bytes[i * width], width, &bytes[position * width]);
  }
  return bytes;
}

}  // namespace

int64_t ConstantPool::OffsetOf(const Literal& array, Shape shape) {
  const auto [entry, is_new] = by_literal_.try_emplace({&array, shape});
  if (!is_new) return entry->second;
  const std::string bytes = InMemoryOrder(array, shape);
  const auto [alike, is_first] = by_hash_.try_emplace(std::hash<std::string>()(bytes));
  if (is_first || bytes_.compare(alike->second, bytes.size(), bytes) != 0) {
    bytes_.resize(CeilDivide(std::ssize(bytes_), kVectorBytes) * kVectorBytes);
    alike->second = std::ssize(bytes_);
    bytes_ += bytes;
  }
  return entry->second = alike->second;
}

}  // namespace hloom::cuda
