#include "emit/report/tables.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "emit/report/figure_table.h"
#include "graph/strings.h"

namespace hloom {
namespace {

bool IsTrifle(int64_t part, int64_t whole) { return part < whole / 200; }

}  // namespace

TextTable FiguresTable(const ReportedFigures& figures) {
  TextTable table("lr");
  for (const FigureInfo& figure : FiguresWorthShowing(figures, figures)) {
    table.Add({{std::string(figure.label)}, {figure.Text(figure.Of(figures))}});
  }
  return table;
}

TextTable ComparisonTable(const ReportedFigures& first, const ReportedFigures& second,
                          const std::string& first_title, const std::string& second_title) {
  TextTable table("lrrr", {"", first_title, second_title, "change"});
  for (const FigureInfo& figure : FiguresWorthShowing(first, second)) {
    const int64_t from = figure.Of(first);
    const int64_t to = figure.Of(second);
    const Ink ink = !figure.is_cost ? Ink::kPlain : to < from ? Ink::kGreen : Ink::kRed;
    table.Add({{std::string(figure.label)},
               {figure.Text(from)},
               {figure.Text(to)},
               {figure.ChangeText(from, to), ink}});
  }
  return table;
}

std::string PeakText(const MemoryUse& use) {
  return StrCat(HumanBytes(use.peak_bytes), " in ", Counted(use.buffers_at_peak, "buffer"), ", at ",
                use.peak_instruction,
                use.peak_source.empty() ? "" : StrCat(" (", use.peak_source, ")"));
}

TextTable PeakBuffersTable(const MemoryUse& use, size_t count) {
  TextTable table("rrlnnnn",
                  {"size", "share", "role", "shape", "instruction", "source", "op name"});
  for (const LiveBuffer& buffer :
       std::span(use.largest).first(std::min(count, use.largest.size()))) {
    table.Add({{HumanBytes(buffer.bytes)},
               {ShareText(buffer.bytes, use.peak_bytes)},
               {buffer.role},
               {buffer.shape.empty() ? "(workspace)" : buffer.shape},
               {buffer.instruction},
               {buffer.source},
               {buffer.op_name}});
    if (buffer.reused_by.empty()) continue;
    table.Add(
        {{}, {}, {}, {}, {"  reused by " + absl::StrJoin(buffer.reused_by, ", "), Ink::kFaint}});
  }
  return table;
}

TextTable PeakGroupsTable(const MemoryUse& use) {
  TextTable table("rrrln", {"size", "share", "buffers", "role", "source"});
  if (use.buffers_at_peak == use.largest.size()) return table;
  for (const BufferGroup& group : use.groups) {
    if (IsTrifle(group.bytes, use.peak_bytes) && !table.rows().empty()) break;
    table.Add({{HumanBytes(group.bytes)},
               {ShareText(group.bytes, use.peak_bytes)},
               {WithCommas(group.buffer_count)},
               {group.role},
               {group.source}});
  }
  return table;
}

TextTable LaunchesTable(const Measurement& measurement) {
  const int64_t total = measurement.figures.device_traffic_bytes_per_run;
  TextTable table("rrrnln", {"per run", "share", "times", "instruction", "operations", "source"});
  for (const HeavyLaunch& launch : measurement.heaviest_launches) {
    if (total == 0 || (IsTrifle(launch.bytes_per_run, total) && !table.rows().empty())) break;
    table.Add({{HumanBytes(launch.bytes_per_run)},
               {ShareText(launch.bytes_per_run, total)},
               {WithCommas(launch.runs)},
               {launch.instruction},
               {launch.operations},
               {launch.source}});
  }
  return table;
}

}  // namespace hloom
