// The flags that decide how closely `opt` watches its passes.
#pragma once

#include "cli/command.h"
#include "cli/input.h"
#include "passes/pipeline.h"
#include "verifier/rewrite_guard.h"

namespace hloom {

using CheckOptions = GuardOptions;

// --no-verify, --verify-each, --check and --seed.
void AddCheckFlags(Command& command, CheckOptions& options);
void AddSeedFlag(Command& command, uint64_t& seed);

// For one module: Before(), then the pipeline with Observer(), then After().
class Checks {
 public:
  Checks(CheckOptions options, const PassOptions& passes);

  absl::Status Before(const LoadedModule& loaded) {
    return guard_.Before(*loaded.module, loaded.arguments);
  }
  PassObserver Observer();
  absl::Status After(const Module& module, const PlannedModule* planned) {
    return guard_.After(module, planned);
  }
  const std::string& warnings() const { return guard_.warnings(); }

 private:
  RewriteGuard guard_;
};

}  // namespace hloom
