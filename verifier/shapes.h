// Whether each instruction's shape follows from its operands, attributes and callees.
#pragma once

#include "verifier/shapes/op_check.h"

namespace hloom {

// At most one finding about an instruction's shape. Where `binding` says so, a buffer that is
// handed over must also keep its layout and its memory space.
void CheckShapes(const Module& module, Binding binding, Findings& findings);

}  // namespace hloom
