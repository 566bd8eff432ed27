// The bytes of constants.bin.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "graph/literal.h"

namespace hloom::cuda {

class ConstantPool {
 public:
  // The offset of the array, stored in the layout of `shape`. Equal bytes are stored once.
  int64_t OffsetOf(const Literal& array, Shape shape);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  absl::flat_hash_map<std::pair<const Literal*, Shape>, int64_t> by_literal_;
  absl::flat_hash_map<size_t, int64_t> by_hash_;
};

}  // namespace hloom::cuda
