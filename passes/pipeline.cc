#include "passes/pipeline.h"

#include "graph/analysis/call_graph.h"
#include "graph/check.h"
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

absl::StatusOr<std::unique_ptr<Module>> FinishedCopy(const Module& module,
                                                     const PassOptions& /*options*/,
                                                     Finish /*how*/) {
  std::unique_ptr<Module> copy = module.Clone();
  HLOOM_RETURN_IF_ERROR(FlattenCallGraph(*copy));
  return copy;
}

}  // namespace hloom
