// A module as a picture sees it: the steps that do something, and the arrays that pass between
// them. Tuples, views, allocations, tiny constants and loop counters are left out.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/module.h"

namespace hloom {

struct FlowStep {
  enum Kind : uint8_t { kArgument, kResult, kOperation, kFusion, kTransfer };

  Kind kind = kOperation;
  const Instruction* instruction = nullptr;  // Null for a result.
  std::string name;
  Shape shape;
  bool on_host = false;  // Where its result lives.
  int region = 0;
};

// The entry (region 0), or the inside of a loop, a branch, a call or an opened fusion.
struct FlowRegion {
  const Instruction* caller = nullptr;
  int parent = 0;
  std::string title;
};

struct FlowLink {
  enum Kind : uint8_t { kDevice, kHost, kAlias };

  int from = 0;
  int to = 0;
  Kind kind = kDevice;
  int array = 0;  // Links with one number carry the same bytes.
  int64_t bytes = 0;
};

struct Flow {
  std::vector<FlowStep> steps;  // In program order.
  std::vector<FlowRegion> regions;
  std::vector<FlowLink> links;  // In the order of their readers.
  // For a view: the steps that produce what it shows.
  absl::flat_hash_map<const Instruction*, std::vector<int>> steps_behind;
};

using InstructionTest = std::function<bool(const Instruction&)>;

// The module must be valid and have a flat call graph. A fusion for which `is_wanted` holds becomes
// a region, and such a constant or counter a step; `steps_behind` covers only such views.
Flow TraceFlow(const Module& module, const InstructionTest& is_wanted);

}  // namespace hloom
