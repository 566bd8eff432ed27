// Whole files in and out.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hloom {

// `-` is standard input.
absl::StatusOr<std::string> ReadFile(const std::string& path);
// To its end. `path` names it in messages.
absl::StatusOr<std::string> ReadStream(std::FILE* file, const std::string& path);

struct OutputFile {
  std::string path;  // `-` is standard output.
  std::string contents;
};

// Creates missing folders. Existing files are replaced only once every new one is complete: a
// failure, a closed pipe or an interrupt before then leaves everything as it was.
absl::Status WriteFiles(const std::vector<OutputFile>& files);

// Fails if writing `files` would replace the file `input`.
absl::Status CheckInputIsSpared(const std::string& input, const std::vector<OutputFile>& files);

}  // namespace hloom
