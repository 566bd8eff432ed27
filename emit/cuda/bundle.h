// Turns a finished module into a folder of CUDA source that builds and runs without hloom.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/analysis/memory_plan.h"

namespace hloom {

struct BundleFile {
  std::string path;  // Relative to the bundle, with `/` between folders.
  std::string contents;
};

struct BundleOptions {
  bool tf32 = false;  // f32 products may use TF32, unless the dot asks for the highest precision.
  // Names from KernelLoweringSteps(). `print` gets each kernel's text after each of them.
  std::vector<std::string> print_after;
  std::function<void(std::string_view step, std::string_view text)> print;
};

// What happens to every kernel between HLO and CUDA text, in order.
std::vector<std::string_view> KernelLoweringSteps();

// A Refusal lists everything that cannot be emitted, one located error on each line.
absl::StatusOr<std::vector<BundleFile>> EmitBundle(const PlannedModule& planned,
                                                   const BundleOptions& options);

}  // namespace hloom
