#include "tests/support/case_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace hloom {

std::vector<CaseFile> CaseFilesIn(std::string_view folder) {
  namespace fs = std::filesystem;
  std::vector<CaseFile> files;
  for (const fs::path& path : fs::directory_iterator(fs::path(HLOOM_SOURCE_DIR) / folder)) {
    if (path.extension() != ".hlo") continue;
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    files.push_back({path.filename(), text.str()});
  }
  if (files.empty()) throw std::runtime_error("no .hlo file in " + std::string(folder));
  std::ranges::sort(files, {}, &CaseFile::name);
  return files;
}

}  // namespace hloom
