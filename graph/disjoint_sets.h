// Union-find over 0 .. size - 1.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace hloom {

class DisjointSets {
 public:
  explicit DisjointSets(int size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // The smallest member of the set.
  int Find(int member) {
    while (parents_[member] != member) {
      parents_[member] = parents_[parents_[member]];
      member = parents_[member];
    }
    return member;
  }
  int Join(int a, int b) {
    a = Find(a);
    b = Find(b);
    return parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<int> parents_;
};

}  // namespace hloom
