// Help for a mistyped name.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hloom {

// "; did you mean 'alias'?" for the nearest of `choices`, or empty if none is near.
std::string DidYouMean(std::string_view typed, std::span<const std::string> choices);

}  // namespace hloom
