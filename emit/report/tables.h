// The tables that the terminal and the page both show.
#pragma once

#include <string>

#include "emit/report/measurement.h"
#include "emit/report/text_table.h"

namespace hloom {

TextTable FiguresTable(const ReportedFigures& figures);
TextTable ComparisonTable(const ReportedFigures& first, const ReportedFigures& second,
                          const std::string& first_title, const std::string& second_title);

// 1.5 GiB in 12 buffers, at dot.3 (model.py:40)
std::string PeakText(const MemoryUse& use);
TextTable PeakBuffersTable(const MemoryUse& use, size_t count = SIZE_MAX);
// Without rows where the buffers' own table is complete.
TextTable PeakGroupsTable(const MemoryUse& use);
TextTable LaunchesTable(const Measurement& measurement);

}  // namespace hloom
