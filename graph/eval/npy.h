// NumPy's .npy files. Types that NumPy has no name for, such as bf16, are raw bytes (<V2).
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/literal.h"

namespace hloom {

// The file must hold an array of `shape`'s type and dimensions, in either element or byte order.
// The error does not name the file.
absl::StatusOr<Literal> ReadNpy(std::string_view contents, Shape shape);

std::string WriteNpy(const Literal& array);

}  // namespace hloom
