// A scan fills each of its output stacks with zeros and then overwrites all of it. Leaving the
// fill out saves a kernel, and for a host buffer a device array of its full size.
#include <algorithm>

#include "graph/analysis/loops.h"
#include "graph/custom_calls.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

namespace hloom {
namespace {

// Proves it for updates that are whole in all dimensions but one.
bool CoverEverything(const std::vector<Instruction*>& updates, const Instruction& loop,
                     const Dataflow& dataflow, const Loops& loops) {
  const Shape whole = updates[0]->shape();
  int along = -1;
  std::vector<ValueId> starts;
  for (const Instruction* update : updates) {
    for (int d = 0; d < whole.rank(); ++d) {
      if (update->operand(1).shape().dimension(d) == whole.dimension(d)) continue;
      if (along >= 0 && along != d) return false;
      along = d;
    }
  }
  if (along < 0) return loops.TripCount(loop).value_or(0) > 0;
  starts.reserve(updates.size());
  for (const Instruction* update : updates) {
    starts.push_back(dataflow.ValueOf(update->operand(2 + along)));
  }
  const std::optional<std::vector<IntList>> table = loops.Tabulate(loop, starts);
  if (!table) return false;
  std::vector<std::pair<int64_t, int64_t>> written;
  for (const IntList& row : *table) {
    for (size_t i = 0; i < updates.size(); ++i) {
      const int64_t size = updates[i]->operand(1).shape().dimension(along);
      const int64_t limit = whole.dimension(along) - size;
      const bool is_huge = row[i] < 0 && IsUnsigned(updates[i]->operand(2 + along).shape().type());
      const int64_t start = is_huge ? limit : std::clamp<int64_t>(row[i], 0, limit);
      written.emplace_back(start, start + size);
    }
  }
  std::ranges::sort(written);
  int64_t covered = 0;
  for (const auto& [start, limit] : written) {
    if (start <= covered) covered = std::max(covered, limit);
  }
  return covered == whole.dimension(along);
}

Instruction& BehindMove(Instruction& value) {
  return PlacementRequestOf(value) == PlacementRequest::kToHost && value.shape().IsArray()
             ? value.operand(0)
             : value;
}

}  // namespace

Changed DropInitialValues(Module& module, const PassContext& context) {
  if (module.header.is_scheduled || CallGraph(module).sequential().size() == 1) return false;
  const Dataflow dataflow(module);
  const Loops loops(dataflow);
  std::vector<std::pair<Instruction*, std::vector<Instruction*>>> dropped;
  for (Computation* computation : dataflow.calls().sequential()) {
    for (Instruction& loop : computation->instructions()) {
      if (!loop.Is(Opcode::kWhile) || loop.IsPinned()) continue;
      std::vector<Instruction*> initials(loop.shape().leaf_count());
      for (int leaf = 0; leaf < initials.size(); ++leaf) {
        Instruction& initial = *dataflow[dataflow.ValueOf(loop.operand(0), leaf)].definition;
        const Instruction& fill = BehindMove(initial);
        if (!fill.Is(Opcode::kBroadcast) || !loop.shape().leaf(leaf).IsDense()) continue;
        const std::vector<Instruction*> updates = OnlyUpdates(dataflow, loop, leaf);
        if (updates.empty()) continue;
        if (CoverEverything(updates, loop, dataflow, loops)) {
          initials[leaf] = &initial;
          context.Applied(*updates[0], "overwrites all ", HumanBytes(fill.shape().bytes()),
                          ", so they are not filled first");
        } else {
          context.Missed(*updates[0], "its buffer keeps its initial value: the writes of ",
                         loop.name(), " are not proved to cover it");
        }
      }
      if (std::ranges::count(initials, nullptr) < initials.size()) {
        dropped.emplace_back(&loop, std::move(initials));
      }
    }
  }
  for (const auto& [loop, by_leaf] : dropped) {
    const std::vector<Instruction*>& initials = by_leaf;
    Builder build = Builder::Before(*loop);
    const auto allocate = [&](int leaf, Instruction& old) -> Instruction& {
      Instruction& initial = *initials[leaf];
      Instruction& buffer =
          Builder(build.computation(), build.before(), &initial).AllocateBuffer(old.shape());
      if (&BehindMove(initial) == &initial) return buffer;
      Instruction& move = build.Clone(initial, std::array{&buffer});
      move.set_shape(old.shape());
      return move;
    };
    const auto is_dropped = [&](int leaf) { return initials[leaf] != nullptr; };
    loop->parent().SetOperand(*loop, 0,
                              ReplaceLeaves(build, loop->operand(0), is_dropped, allocate));
  }
  if (!dropped.empty()) RemoveDeadCode(module);
  return !dropped.empty();
}

}  // namespace hloom
