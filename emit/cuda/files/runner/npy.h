// NumPy's .npy files. Types that NumPy has no name for, such as bf16, are raw bytes (<V2).
#pragma once

#include <string>

#include "hloom_bundle.h"

namespace runner {

// Prints the message and exits.
[[noreturn]] void Die(int status, const char* format, ...) __attribute__((format(printf, 2, 3)));
inline constexpr int kRunFailed = 1;
inline constexpr int kBadInput = 2;

// `memory` is in the array's own layout.
void ReadNpy(const std::string& path, const hloom_array& array, char* memory);
void WriteNpy(const std::string& path, const hloom_array& array, const char* memory);

// Replaces the file in one step.
void WriteFile(const std::string& path, const std::string& contents);

}  // namespace runner
