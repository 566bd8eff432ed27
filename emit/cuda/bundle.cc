#include "emit/cuda/bundle.h"

#include "emit/cuda/ir/lowering.h"
#include "graph/strings.h"

namespace hloom {

std::vector<std::string_view> KernelLoweringSteps() {
  std::vector<std::string_view> names;
  for (const cuda::LoweringStep& step : cuda::kLoweringSteps) names.push_back(step.name);
  return names;
}

absl::StatusOr<std::vector<BundleFile>> EmitBundle(const PlannedModule& /*planned*/,
                                                   const BundleOptions& /*options*/) {
  return Refusal("this build has no kernel generators");
}

}  // namespace hloom
