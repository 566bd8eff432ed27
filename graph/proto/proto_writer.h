// A module to the bytes of a file, with an account of what that form cannot hold.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/module.h"

namespace hloom {

// Something in a module that a written file lacks.
struct Loss {
  std::string what;
  const Instruction* first_place = nullptr;  // Null if it is the module's.
  int64_t count = 1;
  bool may_change_results = false;
};

struct WrittenModule {
  std::string bytes;
  std::vector<Loss> losses;
};

struct ProtoOptions {
  bool as_text = false;
  // Numbers instructions through the module, not with their computation's id in the upper 32 bits.
  bool small_ids = false;
};

// A bare HloModuleProto. Fails only if that would pass protobuf's limit of 2 GiB.
absl::StatusOr<WrittenModule> WriteProto(const Module& module, const ProtoOptions& options);
// What PrintModule() leaves out of a module that was read from a proto.
std::vector<Loss> LossesInText(const Module& module);

}  // namespace hloom
