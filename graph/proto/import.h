// A HloModuleProto to a module. Only graph/proto/ includes this.
#pragma once

#include "graph/module.h"
#include "graph/proto/wire.h"

namespace hloom {

// Fills the empty `module`, which then meets all that one read from text does, and leaves `proto`
// gutted. Throws WireError.
void ImportModule(wire::HloModuleProto& proto, Module& module);

}  // namespace hloom
