#include "cli/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "graph/check.h"
#include "graph/limits.h"
#include "graph/strings.h"

namespace hloom {
namespace {

namespace fs = std::filesystem;

absl::Status SystemError(const std::string& path, const char* verb) {
  return BadInput(path, ": error: cannot ", verb, ": ", std::strerror(errno));
}

bool WriteAndClose(std::FILE* file, const std::string& contents) {
  if (file == nullptr) return false;
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return (file == stdout ? std::fflush(file) : std::fclose(file)) == 0 && written;
}

// A file beside its destination, removed unless it is moved there.
class StagedFile {
 public:
  explicit StagedFile(fs::path destination)
      : destination_(std::move(destination)),
        temporary_(StrCat(destination_.string(), ".", getpid(), ".tmp")) {}
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() { std::remove(temporary_.c_str()); }

  absl::Status Write(const std::string& contents) const {
    std::error_code shown_by_fopen;
    fs::create_directories(destination_.parent_path(), shown_by_fopen);
    if (WriteAndClose(std::fopen(temporary_.c_str(), "wb"), contents)) return absl::OkStatus();
    return SystemError(destination_, "write");
  }
  absl::Status Commit() const {
    if (std::rename(temporary_.c_str(), destination_.c_str()) == 0) return absl::OkStatus();
    return SystemError(destination_, "write");
  }

 private:
  fs::path destination_;
  std::string temporary_;
};

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const auto close = [](std::FILE* file) { file == stdin || std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  struct stat status = {};
  if (file == nullptr || fstat(fileno(file.get()), &status) != 0) return SystemError(path, "read");
  std::string bytes;
  size_t size = 0;
  // One byte more than expected, to see the end of the file in the same read.
  for (size_t room = status.st_size + 1; size == bytes.size(); room *= 2) {
    if (std::max<int64_t>(size, status.st_size) > kMaxInputBytes) {
      return BadInput(path, ": error: larger than the limit of ", kMaxInputBytes, " bytes");
    }
    bytes.resize(room);
    size += std::fread(bytes.data() + size, 1, room - size, file.get());
  }
  if (std::ferror(file.get()) != 0) return SystemError(path, "read");
  bytes.resize(size);
  return bytes;
}

absl::Status WriteFiles(const std::vector<OutputFile>& files) {
  std::vector<std::unique_ptr<StagedFile>> staged;
  std::vector<const OutputFile*> streams;
  for (const OutputFile& file : files) {
    std::error_code missing;
    if (file.path == "-" || fs::is_other(file.path, missing)) {
      streams.push_back(&file);
      continue;
    }
    if (fs::is_directory(file.path, missing)) return BadInput(file.path, ": error: is a folder");
    const bool is_link = fs::is_symlink(file.path, missing);
    staged.push_back(std::make_unique<StagedFile>(is_link ? fs::weakly_canonical(file.path)
                                                          : fs::path(file.path)));
    HLOOM_RETURN_IF_ERROR(staged.back()->Write(file.contents));
  }
  for (const OutputFile* file : streams) {
    std::FILE* stream = file->path == "-" ? stdout : std::fopen(file->path.c_str(), "wb");
    if (!WriteAndClose(stream, file->contents)) return SystemError(file->path, "write");
  }
  for (const auto& file : staged) HLOOM_RETURN_IF_ERROR(file->Commit());
  return absl::OkStatus();
}

}  // namespace hloom
