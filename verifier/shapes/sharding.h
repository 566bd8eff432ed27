// Whether an instruction's sharding suits its shape.
#pragma once

#include "verifier/shapes/op_check.h"

namespace hloom {

// Judges tile assignments; any other form of sharding passes.
void CheckSharding(const OpCheck& check);

}  // namespace hloom
