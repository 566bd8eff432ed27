#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <iostream>

namespace hloom {
namespace {

constexpr int kFinding = 1;
constexpr int kBadUsage = 2;

}  // namespace

Command Command::Subcommand(const std::string& name, const std::string& summary,
                            const std::string& example) {
  return Command(*app_->add_subcommand(name, summary)->footer("Example:\n  " + example));
}

void Command::Positional(const std::string& name, std::string& target, const std::string& help) {
  app_->add_option(name, target, help)->required()->type_name("");
}

void Command::Positionals(const std::string& name, std::vector<std::string>& target,
                          const std::string& help) {
  app_->add_option(name, target, help)->type_name("");
}

void Command::Flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag(names, target, help);
}

void Command::Option(const std::string& names, const std::string& value_name, std::string& target,
                     const std::string& help) {
  app_->add_option(names, target, help)->type_name(value_name);
}

void Command::Option(const std::string& names, const std::string& value_name, Parse parse,
                     const std::string& help) {
  const auto store = [names, parse = std::move(parse)](const std::string& text) {
    if (const absl::Status status = parse(text); !status.ok()) {
      throw CLI::ValidationError(names, std::string(status.message()));
    }
  };
  app_->add_option_function<std::string>(names, store, help)->type_name(value_name);
}

void Command::List(const std::string& names, std::vector<std::string>& target,
                   const std::string& help) {
  app_->add_option(names, target, help)->delimiter(',')->allow_extra_args(false)->type_name("LIST");
}

void Command::Action(std::function<absl::Status()> action) {
  app_->callback([action = std::move(action)] {
    const absl::Status status = action();
    if (status.ok()) return;
    if (!status.message().empty()) std::cerr << status.message() << '\n';
    throw CLI::RuntimeError(absl::IsFailedPrecondition(status) ? kFinding : kBadUsage);
  });
}

int RunCommandLine(int argc, char** argv, const std::function<void(Command&)>& add_commands) {
  CLI::App app("An offline optimizer for XLA's HLO modules.", "hloom");
  app.set_version_flag("--version", "hloom " HLOOM_VERSION);
  app.require_subcommand(1);
  Command root(app);
  add_commands(root);
  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  } catch (const std::exception& error) {
    std::cerr << "hloom: " << error.what() << '\n';
    return kBadUsage;
  }
  return 0;
}

}  // namespace hloom
