#include "cli/module_output.h"

#include "graph/text/printer.h"

namespace hloom {

void AddModuleOutputFlags(Command& /*command*/, ModuleOutputOptions& /*options*/) {}

absl::StatusOr<std::string> SerializeModule(const Module& module, const std::string& /*path*/,
                                            const ModuleOutputOptions& /*options*/) {
  return PrintModule(module);
}

}  // namespace hloom
