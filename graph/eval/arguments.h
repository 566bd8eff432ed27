// Arguments for RunModule(): one literal for each leaf of the entry's parameters.
#pragma once

#include <span>
#include <vector>

#include "graph/module.h"

namespace hloom {

std::vector<Shape> ArgumentShapes(const Module& module);

// The leaves of literals that may be tuples, such as a snapshot's.
std::vector<Literal> Flattened(std::span<const Literal> literals);

enum class Signs : uint8_t { kMixed, kPositive };

// The same on every machine. Floats have magnitudes from 1/16 to 1, but wide matrices are scaled
// down as weights are. Integers run from 0 to 7, so that they can serve as indices and counts.
std::vector<Literal> SeededArguments(const Module& module, uint64_t seed,
                                     Signs signs = Signs::kMixed);

}  // namespace hloom
