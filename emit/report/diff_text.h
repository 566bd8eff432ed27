// The differences between two modules, for a person at a terminal.
#pragma once

#include <string>

#include "emit/report/text_table.h"
#include "graph/compare/diff.h"

namespace hloom {

// Shows the first `limit`, and ends with their number.
std::string DiffText(const ModuleDiff& diff, size_t limit, TextStyle style);

}  // namespace hloom
