// Appends to a string through a buffer, which makes a short piece cost a few instructions.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace hloom {

// The string is complete only after Flushed().
class BufferedText {
 public:
  explicit BufferedText(std::string& out) : out_(out) {}
  BufferedText(const BufferedText&) = delete;
  BufferedText& operator=(const BufferedText&) = delete;

  // Texts and integers.
  template <typename... Pieces>
  [[gnu::always_inline]] void Append(const Pieces&... pieces) {
    (AppendOne(pieces), ...);
  }

  [[gnu::noinline]] std::string& Flushed() {
    return out_.append(buffer_.data(), std::exchange(used_, 0));
  }

 private:
  [[gnu::always_inline]] void AppendOne(std::string_view piece) {
    if (piece.size() > buffer_.size() - used_) {
      Flushed() += piece;
      return;
    }
    std::copy_n(piece.data(), piece.size(), buffer_.data() + used_);
    used_ += piece.size();
  }

  void AppendOne(int64_t number) {
    constexpr size_t kMostDigits = 20;
    if (buffer_.size() - used_ < kMostDigits) Flushed();
    char* const start = buffer_.data() + used_;
    used_ += std::to_chars(start, start + kMostDigits, number).ptr - start;
  }

  std::string& out_;
  size_t used_ = 0;
  std::array<char, 8192> buffer_;
};

}  // namespace hloom
