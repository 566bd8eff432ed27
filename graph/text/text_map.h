// A hash map whose keys are slices of a text that outlives it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/numeric/int128.h"

namespace hloom {

// Names and shapes are short. With the libraries' hash and memcmp(), which are calls, looking them
// up slows reading and printing by 7%.
struct ShortText {
  size_t operator()(std::string_view text) const {
    uint64_t hash = text.size();
    ForEachWord(text.size(), [&](auto word_of) {
      const absl::uint128 product = absl::uint128(hash ^ word_of(text)) * 0x9e3779b97f4a7c15;
      hash = absl::Uint128High64(product) ^ absl::Uint128Low64(product);
    });
    return hash;
  }

  bool operator()(std::string_view a, std::string_view b) const {
    if (a.size() != b.size()) return false;
    uint64_t difference = 0;
    ForEachWord(a.size(), [&](auto word_of) { difference |= word_of(a) ^ word_of(b); });
    return difference == 0;
  }

 private:
  template <typename Word>
  static uint64_t Load(std::string_view text, size_t at) {
    Word word;
    std::memcpy(&word, text.data() + at, sizeof word);
    return word;
  }

  // Covers `size` bytes with words that may overlap; `visit` gets a function that loads each.
  template <typename Visit>
  [[gnu::always_inline]] static void ForEachWord(size_t size, Visit visit) {
    if (size >= 8) {
      for (size_t at = 0; at + 8 < size; at += 8) {
        visit([&](auto text) { return Load<uint64_t>(text, at); });
      }
      visit([&](auto text) { return Load<uint64_t>(text, size - 8); });
    } else if (size >= 4) {
      visit([&](auto text) {
        return Load<uint32_t>(text, 0) << 32 | Load<uint32_t>(text, size - 4);
      });
    } else {
      for (size_t at = 0; at < size; ++at) {
        visit([&](auto text) { return Load<uint8_t>(text, at); });
      }
    }
  }
};

template <typename Value>
using TextMap = absl::flat_hash_map<std::string_view, Value, ShortText, ShortText>;

}  // namespace hloom
