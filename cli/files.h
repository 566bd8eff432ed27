// Whole files in and out.
#pragma once

#include <cstdint>
#include <cstdio>
#include <set>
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

// The files that a run reads, under any of their names: no output may replace or remove one.
class InputFiles {
 public:
  // Ignores what is no regular file. `-` is whatever standard input was redirected from.
  void Add(const std::string& path);
  bool Contains(const std::string& path) const;

 private:
  std::set<std::pair<uint64_t, uint64_t>> inodes_;  // With their devices.
};

}  // namespace hloom
