// Files compressed with gzip.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hloom {

inline bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// The first `size` bytes of the contents, or as many as can be had.
std::string GunzipHead(std::string_view bytes, size_t size);
absl::StatusOr<std::string> Gunzip(std::string_view bytes, const std::string& path);

}  // namespace hloom
