// The names and units of the figures, for every output that shows them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/analysis/figures.h"

namespace hloom {

struct FigureInfo {
  enum Unit : uint8_t { kBytes, kCount };

  std::string_view key;    // In JSON.
  std::string_view label;  // For people. Two leading spaces mark a part of the row above.
  int64_t Figures::*member;
  Unit unit;

  int64_t Of(const Figures& figures) const { return figures.*member; }
  std::string Text(int64_t value) const;  // 1.5 GiB, or 12,345.
};

// In the order in which they are shown.
std::span<const FigureInfo> FigureTable();

std::string WithCommas(int64_t number);

}  // namespace hloom
