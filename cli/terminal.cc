#include "cli/terminal.h"

#include <unistd.h>

#include <cstdlib>

namespace hloom {
namespace {

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && Environment("TERM") != "dumb";
}

TextStyle StyleFor(std::FILE* stream) {
  return {.colour = IsTerminal(stream) && Environment("NO_COLOR").empty()};
}

}  // namespace hloom
