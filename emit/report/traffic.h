// How much the launches of a module read and write in device memory.
#pragma once

#include "graph/analysis/memory_plan.h"

namespace hloom {

// With loops multiplied out. A launch reads each element that it needs once, as with a perfect
// cache, and an update in place writes only its window.
int64_t DeviceTrafficPerRun(const PlannedModule& planned);

}  // namespace hloom
