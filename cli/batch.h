// Many modules, each into a folder of its own.
#pragma once

#include <string>
#include <vector>

#include "cli/optimize.h"

namespace hloom {

struct BatchOptions {
  std::string out_dir;
  int64_t jobs = 1;  // 0: one for each core.
};

std::string FolderFor(const Input& input, const BatchOptions& batch);

// A module that fails does not stop the others; the result is the worst of their statuses. Messages
// and the closing table come in the order of `inputs`, however many jobs run.
absl::Status RunBatch(const std::vector<Input>& inputs, const OptimizeOptions& options,
                      const BatchOptions& batch, const InputFiles& spared);

// The pieces of a file under --split-input-file, written to `path` with markers between them. A
// piece that fails leaves its place empty.
absl::Status RunPieces(const std::vector<Input>& inputs, const OptimizeOptions& options,
                       const std::string& path, const InputFiles& spared);

}  // namespace hloom
