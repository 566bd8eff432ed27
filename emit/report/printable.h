// Makes text from a module safe to show. Names and paths there can hold any bytes.
#pragma once

#include <string>
#include <string_view>

namespace hloom {

// Valid UTF-8 without control characters.
std::string Printable(std::string_view text);
// Printable, and at most about `width` bytes: the middle gives way to an ellipsis.
std::string Shortened(std::string_view text, size_t width);
// Printable, for the text or an attribute of an HTML or XML element.
std::string MarkupText(std::string_view text);

}  // namespace hloom
