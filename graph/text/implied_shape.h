// Hand-written HLO may leave out a shape, as in `y = add(x, x)`.
#pragma once

#include "graph/computation.h"

namespace hloom {

// The shape that an operand or a callee already spells; null where it would have to be computed.
// `spec` has the right number of operands. The verifier checks the answer like any other shape.
Shape ImpliedShape(const InstructionSpec& spec);

}  // namespace hloom
