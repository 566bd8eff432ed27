// Whole files in and out.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hloom {

// `-` is standard input.
absl::StatusOr<std::string> ReadFile(const std::string& path);

struct OutputFile {
  std::string path;  // `-` is standard output.
  std::string contents;
};

// Creates missing folders. Existing files are replaced only once every new one is complete.
absl::Status WriteFiles(const std::vector<OutputFile>& files);

}  // namespace hloom
