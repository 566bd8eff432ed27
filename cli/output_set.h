// Everything that one run writes: single files, and folders that it fills.
#pragma once

#include <string>
#include <vector>

#include "cli/files.h"

namespace hloom {

// In each folder that hloom fills, this file lists what it wrote there. Nothing else in the folder
// is ever replaced or removed.
inline constexpr char kFileListName[] = ".hloom-files";

class OutputSet {
 public:
  void AddFile(std::string path, std::string contents);
  // The paths of `files` are relative to `folder`. What an earlier run wrote there and this one
  // does not will be removed, unless it has been edited since.
  absl::Status AddFolder(const std::string& folder, std::vector<OutputFile> files);

  // All or nothing, as WriteFiles(). Refuses to replace an input.
  absl::Status Write(const InputFiles& inputs) const;
  const std::vector<OutputFile>& files() const { return files_; }

 private:
  struct StaleFile {
    std::string folder;
    std::string relative_path;
  };

  std::vector<OutputFile> files_;
  std::vector<StaleFile> stale_;
};

}  // namespace hloom
