#include "cli/input.h"

#include <filesystem>

#include "cli/files.h"
#include "graph/check.h"
#include "graph/text/reader.h"

namespace hloom {

void AddInputFlags(Command& /*command*/, InputOptions& /*options*/) {}

absl::StatusOr<std::vector<Input>> FindInputs(const std::vector<std::string>& paths,
                                              const InputOptions& options) {
  std::vector<Input> inputs;
  for (const std::string& path : paths) {
    inputs.push_back({std::filesystem::path(path).filename(),
                      [path, options] { return LoadOneModule(path, options); }});
  }
  return inputs;
}

absl::StatusOr<LoadedModule> LoadOneModule(const std::string& path,
                                           const InputOptions& /*options*/) {
  HLOOM_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  HLOOM_ASSIGN_OR_RETURN(auto module, ReadHloText(std::move(text), path));
  return LoadedModule{std::move(module)};
}

}  // namespace hloom
