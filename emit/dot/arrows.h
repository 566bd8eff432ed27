// The links of a flow, merged between the nodes in view and thinned out until they can be read.
#pragma once

#include <vector>

#include "emit/dot/flow.h"

namespace hloom {

struct Arrow {
  int from = 0;
  int to = 0;
  FlowLink::Kind kind = FlowLink::kDevice;
  int64_t bytes = 0;
  bool points_back = false;  // It closes a cycle, which only folding brings about.
};

struct Arrows {
  std::vector<Arrow> shown;
  int64_t left_out = 0;
};

// `node_of_step` is -1 for a step that is not in view. Arrows are left out only at folded nodes.
Arrows MergeLinks(const Flow& flow, const std::vector<int>& node_of_step);

}  // namespace hloom
