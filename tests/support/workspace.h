// A temporary folder in which tests run programs as a user would.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hloom {

struct Finished {
  int status = 0;  // As a shell gives it: 128 and the number for a signal.
  std::string out;
  std::string err;
};

class Workspace {
 public:
  // It starts with a link `samples` to the project's samples.
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  // Runs a bash script in the folder, with the built hloom first on its PATH.
  Finished Run(const std::string& script) const;

  // Paths are relative to the folder.
  std::filesystem::path Path(const std::string& path) const { return root_ / "work" / path; }
  void Write(const std::string& path, const std::string& contents) const;
  std::string Read(const std::string& path) const;  // Throws if it is missing.
  bool Has(const std::string& path) const;
  // Every file and folder below `folder`, hidden ones too, sorted.
  std::vector<std::string> List(const std::string& folder) const;

 private:
  std::filesystem::path root_;
};

}  // namespace hloom
