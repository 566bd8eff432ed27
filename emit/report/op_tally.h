// A few words on what a fusion, or a set of instructions, does.
#pragma once

#include <map>
#include <string>

#include "graph/computation.h"

namespace hloom {

// The opcode, or a custom call's target.
std::string_view OperationName(const Instruction& instruction);

// Counts operations, those in fusions too, and names the few that say most.
class OpTally {
 public:
  void Add(const Instruction& instruction);
  std::string Text() const;  // dot ×2, reduce, …

 private:
  std::map<std::string_view, std::pair<int, int64_t>> counts_;  // Rank and count.
};

}  // namespace hloom
