// rng-bit-generator: Threefry-2x32-20 and Philox-4x32-10 (Salmon et al., 2011). The state is a key
// and the low and high halves of a counter; each step of the counter gives one block of words.
#pragma once

#include "types.h"

namespace bundle {

template <typename T>
HLOOM_INLINE T WordOf(uint64_t pair, int word) {
  return static_cast<T>(sizeof(T) == 8 ? pair : pair >> (32 * word));
}

template <typename T>
HLOOM_INLINE T ThreefryBits(u64 key, u64 low, u64 /*high*/, int64_t block, int word) {
  const u32 keys[] = {u32(key), u32(key >> 32), u32(key) ^ u32(key >> 32) ^ 0x1BD11BDA};
  const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  low += block;
  u32 x = u32(low) + keys[0];
  u32 y = u32(low >> 32) + keys[1];
#pragma unroll
  for (int round = 1; round <= 20; ++round) {
    const int rotation = rotations[(round - 1) % 8];
    x += y;
    y = (y << rotation | y >> (32 - rotation)) ^ x;
    if (round % 4 == 0) {
      x += keys[round / 4 % 3];
      y += keys[(round / 4 + 1) % 3] + round / 4;
    }
  }
  return WordOf<T>(u64{y} << 32 | x, word);
}

HLOOM_INLINE u64 AdvancedState(u64 key, u64 low, u64 high, int64_t blocks, int word) {
  if (word == 0) return key;
  return word == 1 ? low + blocks : high + (low + blocks < low ? 1 : 0);
}

template <typename T>
HLOOM_INLINE T PhiloxBits(u64 key, u64 low, u64 high, int64_t block, int word) {
  high = AdvancedState(key, low, high, block, 2);
  low += block;
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 a = u64{0xD2511F53} * u32(low);
    const u64 b = u64{0xCD9E8D57} * u32(high);
    low = b << 32 | (u32(b >> 32) ^ u32(low >> 32) ^ (u32(key) + round * 0x9E3779B9));
    high = a << 32 | (u32(a >> 32) ^ u32(high >> 32) ^ (u32(key >> 32) + round * 0xBB67AE85));
  }
  return WordOf<T>(word < (sizeof(T) == 8 ? 1 : 2) ? low : high, word % 2);
}

}  // namespace bundle
