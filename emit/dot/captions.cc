#include "emit/dot/captions.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "emit/report/figure_table.h"
#include "graph/analysis/dataflow.h"
#include "graph/custom_calls.h"
#include "graph/source.h"
#include "graph/strings.h"

namespace hloom {
namespace {

std::string_view OperationName(const Instruction& instruction) {
  if (instruction.Is(Opcode::kCustomCall)) return instruction.Get(attr::kCustomCallTarget);
  return instruction.opcode_text();
}

// Counts operations, those in fusions too, and names the few that say most.
class Tally {
 public:
  void Add(const Instruction& instruction) {
    if (instruction.Is(Opcode::kFusion)) {
      for (const Instruction& inner : instruction.callee().instructions()) Add(inner);
    } else if (const int rank = RankOf(instruction); rank > 0) {
      auto& [known_rank, count] = counts_[OperationName(instruction)];
      known_rank = rank;
      ++count;
    }
  }

  std::string Text() const {
    constexpr size_t kWidth = 36;
    std::vector<std::pair<std::string_view, std::pair<int, int64_t>>> sorted(counts_.begin(),
                                                                             counts_.end());
    std::ranges::stable_sort(sorted, std::greater(), [](const auto& row) { return row.second; });
    std::string text;
    for (const auto& [name, rank_and_count] : sorted) {
      const int64_t count = rank_and_count.second;
      const std::string item = StrCat(name, count > 1 ? " ×" + WithCommas(count) : "");
      if (!text.empty() && text.size() + item.size() > kWidth) return text + ", …";
      StrAppend(text, text.empty() ? "" : ", ", item);
    }
    return text;
  }

 private:
  static int RankOf(const Instruction& instruction) {
    switch (instruction.opcode()) {
      case Opcode::kParameter:
      case Opcode::kTuple:
      case Opcode::kGetTupleElement:
      case Opcode::kBitcast:
        return 0;
      case Opcode::kConstant:
      case Opcode::kBroadcast:
      case Opcode::kReshape:
      case Opcode::kConvert:
        return 1;
      case Opcode::kDot:
      case Opcode::kConvolution:
        return 5;
      case Opcode::kCustomCall:
        return PassesBuffersThrough(instruction) ||
                       PlacementRequestOf(instruction) != PlacementRequest::kNone
                   ? 0
                   : 4;
      default:
        return instruction.HasTrait(kElementwise) ? 2 : instruction.HasTrait(kMovesData) ? 3 : 4;
    }
  }

  std::map<std::string_view, std::pair<int, int64_t>> counts_;  // Rank and count.
};

std::string ShapeLine(Shape shape) {
  if (shape.leaf_count() <= 2) return std::string(shape.plain_text());
  return StrCat(Counted(shape.leaf_count(), "array"), ", ", HumanBytes(shape.bytes()));
}

}  // namespace

Caption StepCaption(const FlowStep& step) {
  Caption caption{step.name};
  if (step.kind == FlowStep::kFusion) {
    Tally tally;
    tally.Add(*step.instruction);
    caption.lines.push_back(tally.Text());
  } else if (step.kind == FlowStep::kTransfer) {
    caption.lines.emplace_back(step.on_host ? "to the host" : "to the device");
  } else if (step.kind == FlowStep::kOperation) {
    const std::string_view operation = OperationName(*step.instruction);
    if (!step.name.starts_with(StrCat(operation, "."))) caption.lines.emplace_back(operation);
  }
  caption.lines.push_back(ShapeLine(step.shape));
  caption.tooltip = step.name;
  if (step.instruction == nullptr) return caption;
  const std::string op_name = UserOpName(*step.instruction);
  if (step.kind == FlowStep::kArgument && !op_name.empty() &&
      !step.instruction->shape().IsTuple()) {
    caption.title = op_name;
  }
  for (const std::string& fact : {op_name, UserLocation(*step.instruction)}) {
    if (!fact.empty()) StrAppend(caption.tooltip, " | ", fact);
  }
  return caption;
}

Caption FoldCaption(std::string title, std::span<const FlowStep* const> steps) {
  Caption caption{title.empty() ? steps.front()->name + " …" : std::move(title)};
  const FlowStep& largest = **std::ranges::max_element(
      steps, {}, [](const FlowStep* step) { return step->shape.bytes(); });
  caption.tooltip =
      StrCat(caption.title, " | largest: ", largest.name, ", ", HumanBytes(largest.shape.bytes()));
  const auto count_of = [&](FlowStep::Kind kind) {
    return std::ranges::count(steps, kind, &FlowStep::kind);
  };
  if (count_of(FlowStep::kArgument) + count_of(FlowStep::kResult) > 0) {
    int64_t bytes = 0;
    for (const FlowStep* step : steps) bytes += step->shape.bytes();
    caption.lines = {StrCat(Counted(std::ssize(steps), "array"), ", ", HumanBytes(bytes))};
    return caption;
  }
  Tally tally;
  for (const FlowStep* step : steps) tally.Add(*step->instruction);
  std::vector<std::string> counts = {Counted(std::ssize(steps), "op")};
  if (const int64_t fusions = count_of(FlowStep::kFusion); fusions > 0) {
    counts.push_back(Counted(fusions, "fusion"));
  }
  if (const int64_t transfers = count_of(FlowStep::kTransfer); transfers > 0) {
    counts.push_back(Counted(transfers, "transfer"));
  }
  caption.lines = {absl::StrJoin(counts, ", "), tally.Text()};
  return caption;
}

}  // namespace hloom
