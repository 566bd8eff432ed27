#include "emit/report/text_report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "emit/report/figure_table.h"
#include "emit/report/printable.h"
#include "graph/strings.h"

namespace hloom {
namespace {

std::string NotesText(const std::vector<std::string>& caveats, TextStyle style) {
  std::string text;
  for (const std::string& caveat : caveats) StrAppend(text, style.Paint(Ink::kFaint, caveat), "\n");
  return text;
}

// Columns of block characters, each filled in eighths.
std::string ChartText(const MemoryUse& use, Ink ink, TextStyle style) {
  constexpr int kColumns = 64;
  constexpr int kRows = 6;
  constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<int64_t> points = Resample(use.timeline, kColumns);
  std::string text;
  for (int row = kRows - 1; row >= 0; --row) {
    std::string bars;
    for (const int64_t bytes : points) {
      const double share = static_cast<double>(bytes) / static_cast<double>(use.peak_bytes);
      bars += kBlocks[std::clamp(static_cast<int>(std::ceil(share * kRows * 8)) - row * 8, 0, 8)];
    }
    bars.erase(bars.find_last_not_of(' ') + 1);
    const std::string axis = row == kRows - 1 ? HumanBytes(use.peak_bytes) : row == 0 ? "0" : "";
    StrAppend(text, absl::StrFormat("%12s |", axis), style.Paint(ink, bars), "\n");
  }
  return StrCat(text, absl::StrFormat("%14s%-*s%s\n", "", kColumns - 3, "start", "end"));
}

bool IsTrifle(int64_t part, int64_t whole) { return part < whole / 200; }

// It adds nothing to a list of buffers that is complete.
std::string GroupsText(const MemoryUse& use, TextStyle style) {
  if (use.buffers_at_peak == use.largest.size()) return "";
  TextTable table("rrrll");
  table.AddHeading({"size", "share", "buffers", "role", "source"});
  for (const BufferGroup& group : use.groups) {
    if (IsTrifle(group.bytes, use.peak_bytes) && &group != use.groups.data()) break;
    table.Add({{HumanBytes(group.bytes)},
               {ShareText(group.bytes, use.peak_bytes)},
               {WithCommas(group.buffer_count)},
               {group.role},
               {Shortened(group.source, 72)}});
  }
  return StrCat("\n", style.Paint(Ink::kBold, "The same peak, by role and source line"), "\n",
                table.Text(style));
}

std::string MemoryText(std::string_view space, const MemoryUse& use, Ink ink, TextStyle style) {
  if (use.peak_bytes == 0) return "";
  const std::string source = use.peak_source.empty() ? "" : StrCat(" (", use.peak_source, ")");
  const std::string peak =
      StrCat(space, " peak: ", HumanBytes(use.peak_bytes), " in ",
             Counted(use.buffers_at_peak, "buffer"), ", at ", use.peak_instruction, source);
  return StrCat("\n", style.Paint(Ink::kBold, StrCat(space, " memory over one run")), "\n",
                ChartText(use, ink, style), "\n", style.Paint(Ink::kBold, Printable(peak)), "\n",
                PeakBuffersText(use, use.largest.size(), style), GroupsText(use, style));
}

std::string LaunchesText(const Measurement& measurement, TextStyle style) {
  const int64_t total = measurement.figures.device_traffic_bytes_per_run;
  if (total == 0) return "";
  TextTable table("rrrlll");
  table.AddHeading({"per run", "share", "times", "instruction", "operations", "source"});
  for (const HeavyLaunch& launch : measurement.heaviest_launches) {
    if (IsTrifle(launch.bytes_per_run, total) && &launch != measurement.heaviest_launches.data())
      break;
    table.Add({{HumanBytes(launch.bytes_per_run)},
               {ShareText(launch.bytes_per_run, total)},
               {WithCommas(launch.runs)},
               {Shortened(launch.instruction, 40)},
               {Printable(launch.operations)},
               {Shortened(launch.source, 48)}});
  }
  return StrCat("\n", style.Paint(Ink::kBold, "Launches that move the most bytes"), "\n",
                table.Text(style));
}

std::string ComparisonText(const ReportedFigures& first, const ReportedFigures& second,
                           const std::string& first_title, const std::string& second_title,
                           TextStyle style) {
  TextTable table("lrrr");
  table.AddHeading({"", first_title, second_title, "change"});
  for (const FigureInfo& figure : FiguresWorthShowing(first, second)) {
    const int64_t from = figure.Of(first);
    const int64_t to = figure.Of(second);
    const Ink ink = !figure.is_cost ? Ink::kPlain : to < from ? Ink::kGreen : Ink::kRed;
    table.Add({{std::string(figure.label)},
               {figure.Text(from)},
               {figure.Text(to)},
               {figure.ChangeText(from, to), ink}});
  }
  return table.Text(style);
}

std::string RemarkCountText(const RunReport& run) {
  const int64_t applied = std::ranges::count(run.remarks, true, &Remark::applied);
  return StrCat(WithCommas(applied), " applied, ", WithCommas(std::ssize(run.remarks) - applied),
                " missed");
}

}  // namespace

std::string PeakBuffersText(const MemoryUse& use, size_t count, TextStyle style) {
  TextTable table("rrlllll");
  table.AddHeading({"size", "share", "role", "shape", "instruction", "source", "op name"});
  for (const LiveBuffer& buffer :
       std::span(use.largest).first(std::min(count, use.largest.size()))) {
    const std::string reusers = absl::StrJoin(buffer.reused_by, ", ");
    table.Add({{HumanBytes(buffer.bytes)},
               {ShareText(buffer.bytes, use.peak_bytes)},
               {buffer.role},
               {buffer.shape.empty() ? "(workspace)" : Shortened(buffer.shape, 40)},
               {Shortened(buffer.instruction, 48)},
               {Shortened(buffer.source, 48)},
               {Shortened(buffer.op_name, 72)}});
    if (!reusers.empty()) {
      table.Add({{}, {}, {}, {}, {Shortened(StrCat("  reused by ", reusers), 48), Ink::kFaint}});
    }
  }
  return table.Text(style);
}

std::string StatsText(std::string_view module_name, const Measurement& measurement,
                      TextStyle style) {
  TextTable table("lr");
  for (const FigureInfo& figure : FiguresWorthShowing(measurement.figures, measurement.figures)) {
    table.Add({{std::string(figure.label)}, {figure.Text(figure.Of(measurement.figures))}});
  }
  return StrCat(style.Paint(Ink::kBold, Printable(module_name)), "\n", table.Text(style),
                NotesText(Caveats(measurement), style),
                MemoryText("Device", measurement.device, Ink::kBlue, style),
                MemoryText("Host", measurement.host, Ink::kYellow, style),
                LaunchesText(measurement, style));
}

std::string FigureChangesText(const Measurement& first, const Measurement& second,
                              TextStyle style) {
  const auto is_same = [&](const FigureInfo& figure) {
    return figure.Of(first.figures) == figure.Of(second.figures);
  };
  if (std::ranges::all_of(FigureTable(), is_same)) return "The figures are the same.\n";
  return ComparisonText(first.figures, second.figures, "A", "B", style) +
         NotesText(Caveats(first, second, "A", "B"), style);
}

std::string SummaryText(const RunReport& run, TextStyle style) {
  const std::string remarks = RemarkCountText(run);
  return StrCat(style.Paint(Ink::kBold, Printable(run.module)), ", for the ", run.target,
                " target\n",
                ComparisonText(run.before.figures, run.after.figures, "before", "after", style),
                NotesText(Caveats(run.before, run.after, "Before", "After"), style),
                run.remarks.empty() ? "" : StrCat("Remarks: ", remarks, " (see --explain).\n"));
}

std::string BriefSummaryText(const RunReport& run) {
  return StrCat(Printable(run.module), ": ",
                Counted(run.before.figures.instructions, "instruction"), " before, ",
                WithCommas(run.after.figures.instructions),
                " after; remarks: ", RemarkCountText(run), " (see --summary and --explain).\n");
}

std::string RemarksText(std::span<const Remark> remarks, TextStyle style) {
  std::string text;
  for (const Remark& remark : remarks) {
    StrAppend(
        text, Printable(remark.source), remark.source.empty() ? "" : ": ",
        remark.applied ? style.Paint(Ink::kGreen, "applied") : style.Paint(Ink::kYellow, "missed"),
        ": ", Printable(remark.instruction), remark.instruction.empty() ? "" : ": ",
        Printable(remark.message), " ", style.Paint(Ink::kFaint, StrCat("[", remark.pass, "]")),
        "\n");
  }
  return text;
}

std::string PassTimesText(std::span<const PassRecord> passes, TextStyle style) {
  const auto milliseconds = [](double seconds) { return absl::StrFormat("%.2f", seconds * 1e3); };
  TextTable table("lrrl");
  table.AddHeading({"pass", "ms", "instructions"});
  double total = 0;
  for (const PassRecord& pass : passes) {
    total += pass.seconds;
    table.Add({{pass.name},
               {milliseconds(pass.seconds)},
               {WithCommas(pass.instructions_after)},
               {pass.changed ? "" : "no change", Ink::kFaint}});
  }
  table.Add({{"total", Ink::kBold}, {milliseconds(total), Ink::kBold}});
  return table.Text(style);
}

}  // namespace hloom
