// Each thread takes a few adjacent positions.
#include <algorithm>
#include <numeric>

#include "emit/cuda/kernels/composite.h"
#include "emit/cuda/kernels/parts.h"
#include "graph/strings.h"

namespace hloom::cuda {
namespace {

// Lanes multiply a kernel's code and its registers.
constexpr size_t kMaxNodesTimesLanes = 1024;
constexpr size_t kMaxNodesForAllLanes = 16;
constexpr int kUsualMaxLanes = 8;
// From here on, vectors repay a second copy of the code for the positions that are left over.
constexpr int64_t kMinCountForTail = 8192;

}  // namespace

Survey::Survey(const Elements& elements, const std::vector<const Instruction*>& roots) {
  absl::flat_hash_map<const Instruction*, bool> is_aligned;
  std::vector<const Instruction*> pending;
  const auto reach = [&](const Instruction& node, bool aligned_path) {
    const auto [entry, is_new] = is_aligned.try_emplace(&node, aligned_path);
    if (is_new) nodes.push_back(&node);
    if (!is_new && (aligned_path || !entry->second)) return;
    entry->second = aligned_path;
    if (!elements.IsSource(node)) pending.push_back(&node);
  };
  const auto note_width = [&](const Instruction& node) {
    for (Shape leaf : node.shape().leaves()) {
      if (leaf.element_count() <= 1) continue;
      narrowest_bytes = std::min(narrowest_bytes, ByteWidth(leaf.type()));
    }
  };
  for (const Instruction* root : roots) {
    reach(*root, true);
    note_width(*root);
  }
  while (!pending.empty()) {
    const Instruction& node = *pending.back();
    pending.pop_back();
    for (int i = 0; i < node.operand_count(); ++i) {
      reach(node.operand(i), is_aligned[&node] && RelationOf(node, i) == IndexRelation::kSame);
    }
  }
  for (const Instruction* node : nodes) {
    if (elements.IsSource(*node)) {
      note_width(*node);
      continue;
    }
    if (is_aligned[node]) aligned.push_back(node);
    has_loop |= LoopsForEachElement(*node);
  }
}

int Survey::Lanes() const {
  int lanes = kVectorBytes / narrowest_bytes;
  if (nodes.size() > kMaxNodesForAllLanes) lanes = std::min(lanes, kUsualMaxLanes);
  while (lanes > 1 && lanes * nodes.size() > kMaxNodesTimesLanes) lanes /= 2;
  return lanes;
}

int LanesDividing(int64_t extent, int lanes) {
  return static_cast<int>(std::gcd<int64_t>(extent, lanes));
}

void StoreOutputs(KernelContext& context, const std::vector<Output>& outputs,
                  const Index& position) {
  Scalars values;
  for (const Output& output : outputs) {
    values.push_back(
        context.elements().AtPosition(*output.source.value, position, output.source.element));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape shape = outputs[i].shape();
    context.builder().Store(context.Result(outputs[i].leaf, shape), IndexAt(position, shape),
                            values[i]);
  }
}

Part LoopPart(KernelContext& context, const Sweep& sweep, int lanes) {
  if (sweep.count < kMinCountForTail) lanes = LanesDividing(sweep.count, lanes);
  const int64_t vectors = sweep.count / lanes;
  const int64_t left_over = sweep.count % lanes;
  return {CeilDivide(vectors + left_over, kBlockThreads),
          StrCat(sweep.count, " elements, ", lanes, " for each thread"),
          [=, &b = context.builder()](const Index& block) {
            const Index thread = block * kBlockThreads + b.thread();
            b.Within("i", thread, vectors, [&](const Index& vector) {
              b.Lanes(lanes, [&](const Index& lane) { sweep.visit(vector * lanes + lane); });
            });
            b.Within("left_over", thread - vectors, left_over,
                     [&](const Index& i) { sweep.visit(i + vectors * lanes); });
          }};
}

}  // namespace hloom::cuda
