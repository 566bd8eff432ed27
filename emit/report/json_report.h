// Figures and reports as JSON. docs/report.md has the schema.
#pragma once

#include <string>

#include "emit/report/measurement.h"

namespace hloom {

std::string FiguresJson(const Measurement& measurement);
std::string ReportJson(const RunReport& run);

}  // namespace hloom
