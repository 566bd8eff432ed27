#include "emit/report/figure_table.h"

#include "graph/strings.h"

namespace hloom {

std::string FigureInfo::Text(int64_t value) const {
  return unit == kBytes ? HumanBytes(value) : WithCommas(value);
}

std::span<const FigureInfo> FigureTable() {
#define HLOOM_FIGURE(key, label, unit) \
  FigureInfo { #key, label, &Figures::key, FigureInfo::unit }
  static constexpr std::array kTable = {
      HLOOM_FIGURE(device_bytes, "device memory", kBytes),
      HLOOM_FIGURE(argument_bytes, "  arguments", kBytes),
      HLOOM_FIGURE(output_bytes, "  results", kBytes),
      HLOOM_FIGURE(alias_bytes, "  less aliased results", kBytes),
      HLOOM_FIGURE(temp_bytes, "  temporaries", kBytes),
      HLOOM_FIGURE(device_bytes_lower_bound, "live on the device at the peak", kBytes),
      HLOOM_FIGURE(host_argument_bytes, "host arguments", kBytes),
      HLOOM_FIGURE(host_output_bytes, "host results", kBytes),
      HLOOM_FIGURE(host_alias_bytes, "host results that are aliased", kBytes),
      HLOOM_FIGURE(host_temp_bytes, "host temporaries", kBytes),
      HLOOM_FIGURE(launches, "launches", kCount),
      HLOOM_FIGURE(launches_per_run, "  per run", kCount),
      HLOOM_FIGURE(transfers, "transfers", kCount),
      HLOOM_FIGURE(transfers_per_run, "  per run", kCount),
      HLOOM_FIGURE(host_to_device_bytes_per_run, "  to the device per run", kBytes),
      HLOOM_FIGURE(device_to_host_bytes_per_run, "  to the host per run", kBytes),
      HLOOM_FIGURE(instructions, "instructions", kCount),
  };
#undef HLOOM_FIGURE
  return kTable;
}

std::string WithCommas(int64_t number) {
  std::string text = StrCat(number);
  for (int at = static_cast<int>(text.size()) - 3; at > (number < 0); at -= 3) text.insert(at, ",");
  return text;
}

}  // namespace hloom
