#include "passes/pipeline.h"

#include "graph/strings.h"

namespace hloom {

std::vector<PassDescription> ListPasses() { return {}; }

absl::StatusOr<PipelineResult> RunPipeline(Module& /*module*/, const PassOptions& options,
                                           const PassObserver& /*observer*/) {
  if (options.passes && !options.passes->empty()) {
    return BadInput("error: there is no pass named ", options.passes->front());
  }
  return PipelineResult{};
}

}  // namespace hloom
