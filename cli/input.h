// From the paths on the command line to modules.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "graph/module.h"

namespace hloom {

struct InputOptions {};

void AddInputFlags(Command& command, InputOptions& options);

struct LoadedModule {
  std::unique_ptr<Module> module;
  std::vector<Literal> arguments;  // From a snapshot; else empty.
};

// One module, not read yet. Different inputs may be loaded on different threads.
struct Input {
  std::string name;  // Unique, and safe as a relative path: its folder under --out-dir.
  std::function<absl::StatusOr<LoadedModule>()> load;
};

absl::StatusOr<std::vector<Input>> FindInputs(const std::vector<std::string>& paths,
                                              const InputOptions& options);
// Fails unless `path` holds exactly one module.
absl::StatusOr<LoadedModule> LoadOneModule(const std::string& path, const InputOptions& options);

}  // namespace hloom
