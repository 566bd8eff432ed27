#include "graph/input/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <functional>

#include "graph/check.h"
#include "graph/limits.h"
#include "graph/strings.h"

namespace hloom {
namespace {

// Hands the contents to `take` piece by piece, until it returns false. Returns whether they were
// whole. Protobuf's own gzip stream would take a file that is cut off for a whole one.
bool Inflate(std::string_view bytes, const std::function<bool(std::string_view)>& take) {
  constexpr int kGzipHeader = 16;
  z_stream stream = {};
  HLOOM_CHECK(inflateInit2(&stream, MAX_WBITS + kGzipHeader) == Z_OK);
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::string piece(size_t{1} << 16, '\0');
  int state = Z_OK;
  do {
    // Concatenated gzip files are one file.
    if (state == Z_STREAM_END) inflateReset(&stream);
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = static_cast<uInt>(piece.size());
    state = inflate(&stream, Z_NO_FLUSH);
  } while (take({piece.data(), piece.size() - stream.avail_out}) &&
           (state == Z_OK || (state == Z_STREAM_END && stream.avail_in > 0)));
  inflateEnd(&stream);
  return state == Z_STREAM_END;
}

}  // namespace

std::string GunzipHead(std::string_view bytes, size_t size) {
  std::string head;
  Inflate(bytes, [&](std::string_view piece) { return head.append(piece).size() < size; });
  head.resize(std::min(head.size(), size));
  return head;
}

absl::StatusOr<std::string> Gunzip(std::string_view bytes, const std::string& path) {
  // Measured first, so that a small file cannot make us allocate gigabytes only to refuse them.
  size_t size = 0;
  const bool is_whole = Inflate(
      bytes, [&](std::string_view piece) { return (size += piece.size()) <= kMaxInputBytes; });
  if (size > kMaxInputBytes) {
    return BadInput(path, ": error: unpacks to more than the limit of ", kMaxInputBytes, " bytes");
  }
  if (!is_whole) return BadInput(path, ": error: the gzip file is cut off or corrupt");
  return GunzipHead(bytes, size);
}

}  // namespace hloom
