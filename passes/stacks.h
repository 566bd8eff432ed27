// Arrays that a loop writes slice by slice.
#pragma once

#include <vector>

#include "graph/analysis/loops.h"

namespace hloom {

// The updates through which a loop passes a leaf of its state, if it does nothing else with it.
std::vector<Instruction*> OnlyUpdates(const Dataflow& dataflow, const Instruction& loop, int leaf);

// Whether they provably write every element. They must be whole in all dimensions but one.
bool CoverEverything(const std::vector<Instruction*>& updates, const Instruction& loop,
                     const Dataflow& dataflow, const Loops& loops);

}  // namespace hloom
