#include "emit/report/measurement.h"

#include <algorithm>
#include <map>

#include "emit/report/op_tally.h"
#include "emit/report/traffic.h"
#include "graph/source.h"
#include "graph/strings.h"

namespace hloom {
namespace {

constexpr int kMaxReusersShown = 4;

std::string RoleOf(const PlannedBuffer& buffer, const Dataflow& dataflow) {
  if (buffer.value == kNoValue) return "scratch";
  const bool is_in_result = buffer.slice.kind == AllocationKind::kResult;
  if (dataflow[buffer.value].kind == ValueKind::kArgument) {
    return is_in_result ? "aliased" : "argument";
  }
  return is_in_result ? "result" : "temporary";
}

// The instructions that compute a later value into the buffer while it is live.
std::vector<std::string> ReusersOf(const PlannedBuffer& buffer, const PlannedModule& planned) {
  std::vector<std::string> names;
  const std::vector<const Instruction*>& steps = planned.plan.steps();
  const int last_step = std::min<int>(buffer.last_step, static_cast<int>(steps.size()) - 1);
  for (int step = std::max(buffer.first_step, 0); step <= last_step; ++step) {
    const Instruction& writer = *steps[step];
    if (&writer == buffer.instruction || writer.HasTrait(kControlFlow | kAsyncDone)) continue;
    const auto writes_here = [&](ValueId id) {
      const Value& value = planned.dataflow[id];
      return value.definition == &writer && value.kind == ValueKind::kComputed &&
             planned.plan.SliceOf(id) == buffer.slice;
    };
    if (std::ranges::none_of(planned.dataflow.ValuesOf(writer), writes_here)) continue;
    names.emplace_back(writer.name());
    if (names.size() == kMaxReusersShown) break;
  }
  return names;
}

LiveBuffer Describe(const PlannedBuffer& buffer, const PlannedModule& planned) {
  LiveBuffer live{.instruction = std::string(buffer.instruction->name()),
                  .role = RoleOf(buffer, planned.dataflow),
                  .bytes = buffer.slice.bytes,
                  .op_name = UserOpName(*buffer.instruction),
                  .source = UserLocation(*buffer.instruction)};
  if (buffer.value == kNoValue) return live;
  live.shape = planned.dataflow[buffer.value].shape.plain_text();
  if (buffer.slice.kind != AllocationKind::kArgument) live.reused_by = ReusersOf(buffer, planned);
  return live;
}

std::vector<BufferGroup> GroupsOf(const std::vector<const PlannedBuffer*>& buffers,
                                  const Dataflow& dataflow) {
  std::map<std::pair<std::string, std::string>, size_t> places;
  std::vector<BufferGroup> groups;
  for (const PlannedBuffer* buffer : buffers) {
    const auto [place, is_new] = places.try_emplace(
        {RoleOf(*buffer, dataflow), UserLocation(*buffer->instruction)}, groups.size());
    if (is_new) groups.push_back({place->first.first, place->first.second});
    groups[place->second].bytes += buffer->slice.bytes;
    ++groups[place->second].buffer_count;
  }
  std::ranges::stable_sort(groups, std::greater(), &BufferGroup::bytes);
  return groups;
}

MemoryUse UseOf(const PlannedModule& planned, bool on_host, int64_t largest_buffers) {
  MemoryUse use;
  const std::vector<int64_t> live_bytes = planned.plan.LiveBytesByStep(on_host);
  const auto peak = std::ranges::max_element(live_bytes);
  if (peak == live_bytes.end() || *peak == 0) return use;
  const int64_t step = peak - live_bytes.begin();
  use.timeline = Resample(live_bytes, std::min<int>(kTimelinePoints, live_bytes.size()));
  use.peak_bytes = *peak;
  use.peak_instruction = planned.plan.steps()[step]->name();
  use.peak_source = UserLocation(*planned.plan.steps()[step]);

  std::vector<const PlannedBuffer*> live;
  for (const PlannedBuffer& buffer : planned.plan.buffers()) {
    const bool spans_peak = buffer.first_step <= step && step <= buffer.last_step;
    if (buffer.on_host == on_host && buffer.slice.bytes > 0 && spans_peak) live.push_back(&buffer);
  }
  use.buffers_at_peak = std::ssize(live);
  use.groups = GroupsOf(live, planned.dataflow);
  use.groups.resize(std::min<size_t>(use.groups.size(), largest_buffers));
  std::ranges::stable_sort(live, std::greater(), [](const auto* b) { return b->slice.bytes; });
  live.resize(std::min<size_t>(live.size(), largest_buffers));
  for (const PlannedBuffer* buffer : live) use.largest.push_back(Describe(*buffer, planned));
  return use;
}

std::vector<HeavyLaunch> Heaviest(std::vector<LaunchTraffic> launches, size_t count) {
  std::ranges::stable_sort(launches, std::greater(), &LaunchTraffic::bytes);
  launches.resize(std::min(launches.size(), count));
  std::vector<HeavyLaunch> heaviest;
  for (const auto& [instruction, runs, bytes] : launches) {
    OpTally tally;
    tally.Add(*instruction);
    heaviest.push_back({std::string(instruction->name()), tally.Text(), runs, bytes,
                        UserOpName(*instruction), UserLocation(*instruction)});
  }
  return heaviest;
}

bool IsUnfused(const Module& module) {
  if (module.header.is_scheduled) return false;  // XLA takes it as it is.
  for (const Computation* computation : module.computations()) {
    for (const Instruction& instruction : computation->instructions()) {
      if (instruction.Is(Opcode::kFusion)) return false;
    }
  }
  return true;
}

}  // namespace

Measurement Measure(const PlannedModule& planned, const Module& written, int64_t largest_buffers) {
  ReportedFigures figures{FiguresOf(planned, written)};
  figures.device_bytes_above_lower_bound = figures.device_bytes - figures.device_bytes_lower_bound;
  Traffic traffic = TrafficOf(planned);
  figures.device_traffic_bytes_per_run = traffic.bytes;
  return {.figures = figures,
          .device = UseOf(planned, /*on_host=*/false, largest_buffers),
          .host = UseOf(planned, /*on_host=*/true, largest_buffers),
          .heaviest_launches = Heaviest(std::move(traffic.launches), largest_buffers),
          .is_unfused = IsUnfused(written)};
}

std::vector<int64_t> Resample(const std::vector<int64_t>& series, int count) {
  std::vector<int64_t> points(count);
  for (size_t i = 0; i < points.size() && !series.empty(); ++i) {
    const size_t first = i * series.size() / count;
    const size_t limit = std::max(first + 1, (i + 1) * series.size() / count);
    points[i] = *std::max_element(series.begin() + first, series.begin() + limit);
  }
  return points;
}

std::vector<std::string> Caveats(const Measurement& measurement) {
  std::vector<std::string> caveats;
  if (measurement.is_unfused) {
    caveats.emplace_back("The module is unfused, so these figures overstate what XLA would use.");
  }
  if (measurement.is_estimate) {
    caveats.emplace_back("These are estimates: XLA will fuse and schedule the module itself.");
  }
  if (measurement.is_global) {
    caveats.emplace_back("Figures are global: the module is not partitioned among its devices.");
  }
  if (measurement.figures.has_unknown_trip_count) {
    caveats.emplace_back("A loop of unknown length counts once in the figures per run.");
  }
  return caveats;
}

std::vector<std::string> Caveats(const Measurement& first, const Measurement& second,
                                 std::string_view first_title, std::string_view second_title) {
  std::vector<std::string> caveats;
  std::vector<std::string> of_second = Caveats(second);
  for (const std::string& caveat : Caveats(first)) {
    const bool is_shared = std::erase(of_second, caveat) > 0;
    caveats.push_back(is_shared ? caveat : StrCat(first_title, ": ", caveat));
  }
  for (const std::string& caveat : of_second) caveats.push_back(StrCat(second_title, ": ", caveat));
  return caveats;
}

}  // namespace hloom
