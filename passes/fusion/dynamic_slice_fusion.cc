// A slice that a matrix product reads or writes becomes a pointer and a leading dimension. Kernels
// and transfers need no help: they index their slices themselves.
#include <algorithm>

#include "graph/analysis/kernel_support.h"
#include "graph/analysis/loops.h"
#include "graph/analysis/matmul.h"
#include "graph/custom_calls.h"
#include "passes/fusion/fuse.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

namespace hloom {
namespace {

// cuBLAS picks far slower kernels for less.
constexpr int64_t kAlignment = 16;

bool IsAligned(const BufferWindow& window) {
  const auto is_aligned = [&](int64_t elements) {
    return elements * ByteWidth(window.type) % kAlignment == 0;
  };
  return is_aligned(window.offset) &&
         std::ranges::all_of(window.dynamic_offsets, is_aligned, &DynamicOffset::stride);
}

class SliceCapture {
 public:
  SliceCapture(Instruction& dot, const Dataflow& dataflow, const Loops& loops,
               const InstructionMap<int>& positions, const PassContext& context)
      : dot_(dot), dataflow_(dataflow), loops_(loops), positions_(positions), context_(context) {}

  // The instructions to fuse, operands first and the output last; only the dot if there are none.
  std::vector<Instruction*> Nodes() && {
    const std::vector<Instruction*> written = WritePath();
    if (!written.empty()) target_ = dataflow_.ValueOf(written.back()->operand(0));
    for (const int side : {0, 1}) AddReadPath(side);
    nodes_.push_back(&dot_);
    nodes_.insert(nodes_.end(), written.begin(), written.end());
    return std::move(nodes_);
  }

 private:
  // Whether the product can use `window`, which is what `access` reads or writes.
  bool Accepts(const Instruction& access, int operand, const std::optional<BufferWindow>& window) {
    const auto decline = [&](const auto&... reason) {
      context_.Missed(access, "a kernel copies this slice for ", dot_.name(), ": ", reason...);
      return false;
    };
    if (!window || !IsMatrixWindow(dot_, operand, *window)) {
      return decline("its rows are not evenly spaced in memory");
    }
    for (const DynamicOffset& offset : window->dynamic_offsets) {
      const Instruction& start = access.operand(offset.operand);
      if (!loops_.IsHostScalar(start))
        return decline("its offset ", start.name(), " depends on data");
    }
    if (!IsAligned(*window)) return decline("its start is not aligned to ", kAlignment, " bytes");
    context_.Applied(access, dot_.name(), operand == BufferWindow::kResult ? " writes" : " reads",
                     " this slice in place");
    return true;
  }

  bool IsOverwrittenBeforeDot(ValueId id) const {
    // A long list of uses would make this quadratic.
    constexpr size_t kMaxUses = 256;
    const std::span<const ValueUse> uses = dataflow_.UsesOf(id);
    return std::ranges::any_of(
        uses.first(std::min(uses.size(), kMaxUses)), [&](const ValueUse& use) {
          return use.user != nullptr && use.operand == 0 &&
                 positions_[*use.user] < positions_[dot_] &&
                 (use.user->Is(Opcode::kDynamicUpdateSlice) || use.user->Is(Opcode::kScatter));
        });
  }

  void AddReadPath(int side) {
    std::vector<Instruction*> path = {&dot_.operand(side)};
    while (path.back()->Is(Opcode::kBitcast)) path.push_back(&path.back()->operand(0));
    std::ranges::reverse(path);
    const Instruction& slice = *path[0];
    if ((!slice.Is(Opcode::kSlice) && !slice.Is(Opcode::kDynamicSlice)) ||
        slice.operand(0).shape().IsOnHost() || std::ranges::any_of(path, &Instruction::IsPinned)) {
      return;
    }
    const ValueId whole = dataflow_.ValueOf(slice.operand(0));
    const Instruction& source = *dataflow_[whole].definition;
    // A kernel would compute only the slice.
    if (IsElemental(source) && !SuitsMatmul(source) && !source.Is(Opcode::kConstant) &&
        !source.Is(Opcode::kDynamicUpdateSlice) && dataflow_.UsesOf(whole).size() == 1) {
      return;
    }
    if (whole == target_ || IsOverwrittenBeforeDot(whole)) {
      return context_.Missed(slice, "a kernel copies this slice for ", dot_.name(),
                             ": its buffer is overwritten before the product is done");
    }
    std::optional<BufferWindow> window = WrappedOperation(slice).Sliced(slice);
    for (size_t i = 1; i < path.size() && window; ++i) {
      window = ThroughBitcast(*window, path[i - 1]->shape(), path[i]->shape());
    }
    if (!Accepts(slice, side, window)) return;
    for (Instruction* node : path) {
      if (std::ranges::count(nodes_, node) == 0) nodes_.push_back(node);
    }
  }

  std::vector<Instruction*> WritePath() {
    std::vector<Instruction*> path;
    Instruction* value = &dot_;
    for (Instruction* user = nullptr;
         (user = value->SoleUser()) != nullptr && user->Is(Opcode::kBitcast);) {
      path.push_back(value = user);
    }
    Instruction* update = value->SoleUser();
    if (update == nullptr || !update->Is(Opcode::kDynamicUpdateSlice) ||
        &update->operand(1) != value || update->shape().IsOnHost()) {
      return {};
    }
    path.push_back(update);
    const ValueId target = dataflow_.ValueOf(update->operand(0));
    if (std::ranges::any_of(path, &Instruction::IsPinned) ||
        dataflow_.ValueOf(dot_.operand(0)) == target ||
        dataflow_.ValueOf(dot_.operand(1)) == target) {
      return {};
    }
    std::optional<BufferWindow> window = WrappedOperation(*update).Updated();
    if (window) window = ThroughBitcast(*window, value->shape(), dot_.shape());
    return Accepts(*update, BufferWindow::kResult, window) ? path : std::vector<Instruction*>();
  }

  Instruction& dot_;
  const Dataflow& dataflow_;
  const Loops& loops_;
  const InstructionMap<int>& positions_;
  const PassContext& context_;
  ValueId target_ = kNoValue;
  std::vector<Instruction*> nodes_;
};

// The constant offsets go in too, so that they are added up once, here.
void AddWithConstantOffsets(FusionBuilder& fusion, const std::vector<Instruction*>& nodes) {
  std::vector<const Instruction*> constants;
  for (Instruction* node : nodes) {
    const int first = node->Is(Opcode::kDynamicSlice)         ? 1
                      : node->Is(Opcode::kDynamicUpdateSlice) ? 2
                                                              : node->operand_count();
    for (int i = first; i < node->operand_count(); ++i) {
      Instruction& start = node->operand(i);
      if (!start.Is(Opcode::kConstant) || start.IsPinned() ||
          std::ranges::count(constants, &start) > 0)
        continue;
      constants.push_back(&start);
      fusion.Add(start, /*keeps_name=*/false);
    }
    fusion.Add(*node, /*keeps_name=*/node->Is(Opcode::kDot) && node != nodes.back());
  }
}

bool NoteTripCount(Instruction& loop, const Loops& loops, const PassContext& context) {
  const std::optional<int64_t> trips = loops.TripCount(loop);
  if (!trips && !loops.IsHostScalar(loop.while_condition().root())) {
    context.Missed(loop, "its condition depends on data, so the host waits for it on every trip");
  }
  Annotations annotations = loop.annotations();
  if (!trips || !annotations.backend_config.empty()) return false;
  annotations.backend_config = loop.parent().module().Keep(TripCountConfig(*trips));
  loop.set_annotations(annotations);
  context.Applied(loop, "runs ", *trips, " times, counted on the host");
  return true;
}

}  // namespace

Changed FuseDynamicSlices(Module& module, const PassContext& context) {
  if (!AnyInstruction(module, [](const Instruction& op) {
        return op.Is(Opcode::kSlice) || op.Is(Opcode::kDynamicSlice) ||
               op.Is(Opcode::kDynamicUpdateSlice) || op.Is(Opcode::kWhile);
      })) {
    return false;
  }
  const Dataflow dataflow(module);
  const Loops loops(dataflow);
  bool changed = false;
  std::vector<std::pair<Computation*, FusionBuilder>> built;
  for (Computation* computation : dataflow.calls().sequential()) {
    const InstructionMap<int> positions = PositionsIn(*computation);
    std::vector<std::vector<Instruction*>> captures;
    for (Instruction& instruction : computation->instructions()) {
      if (instruction.Is(Opcode::kWhile)) changed |= NoteTripCount(instruction, loops, context);
      if (!instruction.Is(Opcode::kDot) || instruction.IsPinned() || IsHostCompute(instruction) ||
          !MatmulOf(instruction)) {
        continue;
      }
      auto nodes = SliceCapture(instruction, dataflow, loops, positions, context).Nodes();
      if (nodes.size() > 1) captures.push_back(std::move(nodes));
    }
    if (captures.empty()) continue;
    FusionBuilder& fusion = built.emplace_back(computation, FusionBuilder(*computation)).second;
    for (const std::vector<Instruction*>& nodes : captures) {
      AddWithConstantOffsets(fusion, nodes);
      fusion.Finish(std::span(&nodes.back(), 1), "kCustom", kDynamicSliceFusion, *nodes.back());
    }
  }
  for (auto& [computation, fusion] : built) {
    fusion.ReplaceOutputs();
    RemoveDeadCode(*computation, dataflow.effects());
  }
  return changed || !built.empty();
}

}  // namespace hloom
