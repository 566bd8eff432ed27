// hloom opt: read, run the passes, write.
#include <memory>

#include "cli/files.h"
#include "cli/input.h"
#include "cli/module_output.h"
#include "cli/pass_flags.h"
#include "graph/check.h"
#include "passes/pipeline.h"

namespace hloom {
namespace {

struct OptOptions {
  std::string input;
  std::string output = "-";
  bool no_verify = false;
  InputOptions reading;
  ModuleOutputOptions writing;
  PassOptions passes;
};

absl::Status Optimize(const OptOptions& options) {
  HLOOM_ASSIGN_OR_RETURN(const LoadedModule loaded, LoadOneModule(options.input, options.reading));
  HLOOM_RETURN_IF_ERROR(RunPipeline(*loaded.module, options.passes).status());
  std::vector<OutputFile> files(1, {options.output});
  HLOOM_ASSIGN_OR_RETURN(files[0].contents,
                         SerializeModule(*loaded.module, options.output, options.writing));
  return WriteFiles(files);
}

}  // namespace

void AddOptCommand(Command& root) {
  Command command = root.Subcommand("opt", "Optimize a module", "hloom opt step.hlo -o fast.hlo");
  const auto options = std::make_shared<OptOptions>();
  command.Positional("INPUT", options->input, "A file, or - for standard input");
  command.Option("-o,--output", "FILE", options->output, "The optimized module (default: stdout)");
  command.Flag("--no-verify", options->no_verify, "Do not verify the module");
  AddInputFlags(command, options->reading);
  AddModuleOutputFlags(command, options->writing);
  AddSignatureFlags(command, options->passes);
  AddPassFlags(command, options->passes);
  command.Action([options] { return Optimize(*options); });
}

}  // namespace hloom
