// Names for a proto, where XLA wants each to stand once in the whole module.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace hloom {

class UniqueNames {
 public:
  // `name` with whatever text cannot spell replaced, and renumbered as XLA would if it is taken.
  std::string Claim(std::string_view name);

 private:
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int64_t> next_numbers_;
};

}  // namespace hloom
