// Whether a person is watching.
#pragma once

#include <cstdio>

#include "emit/report/text_table.h"

namespace hloom {

bool IsTerminal(std::FILE* stream);
// Colour on a terminal, unless NO_COLOR is set.
TextStyle StyleFor(std::FILE* stream);

}  // namespace hloom
