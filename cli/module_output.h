// From a module to the bytes of an output file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "graph/module.h"

namespace hloom {

struct ModuleOutputOptions {};

void AddModuleOutputFlags(Command& command, ModuleOutputOptions& options);

// In the form that the flags, or else the extension of `path`, ask for. `-` is standard output.
absl::StatusOr<std::string> SerializeModule(const Module& module, const std::string& path,
                                            const ModuleOutputOptions& options);

}  // namespace hloom
