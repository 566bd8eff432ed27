#include "emit/dot/arrows.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"

namespace hloom {
namespace {

// Thinning is quadratic. Whoever asks for more nodes than this is not after an overview.
constexpr size_t kMaxThinnedArrows = 4000;

struct NodeFacts {
  int64_t steps = 0;
  int depth = 0;  // Of its deepest step.
};
using Nodes = absl::flat_hash_map<int, NodeFacts>;

// A step's depth is the length of the longest chain of links that ends in it.
Nodes NodesOf(const Flow& flow, const std::vector<int>& node_of_step) {
  std::vector<int> depths(flow.steps.size());
  for (const FlowLink& link : flow.links) {
    depths[link.to] = std::max(depths[link.to], depths[link.from] + 1);
  }
  Nodes nodes;
  for (size_t step = 0; step < flow.steps.size(); ++step) {
    if (node_of_step[step] < 0) continue;
    NodeFacts& node = nodes[node_of_step[step]];
    node = {node.steps + 1, std::max(node.depth, depths[step])};
  }
  return nodes;
}

// Each array counts once between two nodes, however many of their steps read it.
std::vector<Arrow> Merged(const Flow& flow, const std::vector<int>& node_of_step) {
  std::vector<std::tuple<int, int, FlowLink::Kind, int, int64_t>> crossings;
  for (const FlowLink& link : flow.links) {
    const int from = node_of_step[link.from];
    const int to = node_of_step[link.to];
    if (from < 0 || to < 0 || from == to) continue;
    crossings.emplace_back(from, to, link.kind, link.array, link.bytes);
  }
  std::ranges::sort(crossings);
  crossings.erase(std::unique(crossings.begin(), crossings.end()), crossings.end());
  std::vector<Arrow> arrows;
  for (const auto& [from, to, kind, array, bytes] : crossings) {
    const Arrow* last = arrows.empty() ? nullptr : &arrows.back();
    if (last == nullptr || last->from != from || last->to != to || last->kind != kind) {
      arrows.push_back({from, to, kind});
    }
    arrows.back().bytes += bytes;
  }
  return arrows;
}

class Paths {
 public:
  void Add(const Arrow& arrow) { next_[arrow.from].push_back(arrow.to); }

  // Whether one or more arrows lead there.
  bool Lead(int from, int to) const { return LeadFromAny(Next(from), to); }
  // Whether two or more do.
  bool LeadAround(const Arrow& arrow) const {
    std::vector<int> others = Next(arrow.from);
    std::erase(others, arrow.to);
    return LeadFromAny(std::move(others), arrow.to);
  }

 private:
  std::vector<int> Next(int node) const {
    const auto next = next_.find(node);
    return next == next_.end() ? std::vector<int>() : next->second;
  }

  bool LeadFromAny(std::vector<int> pending, int to) const {
    absl::flat_hash_set<int> seen;
    while (!pending.empty()) {
      const int node = pending.back();
      pending.pop_back();
      if (node == to) return true;
      if (seen.insert(node).second) std::ranges::copy(Next(node), std::back_inserter(pending));
    }
    return false;
  }

  absl::flat_hash_map<int, std::vector<int>> next_;
};

// Keeps the arrows that no longer path implies, which show the order of the work, those that say
// something about the host or an alias, and a few of the heaviest.
std::vector<Arrow> Thinned(std::vector<Arrow> arrows, const Nodes& nodes) {
  std::ranges::stable_sort(arrows, std::greater(), [&](const Arrow& arrow) {
    return std::pair(nodes.at(arrow.from).depth < nodes.at(arrow.to).depth, arrow.bytes);
  });
  Paths paths;
  for (Arrow& arrow : arrows) {
    arrow.points_back = paths.Lead(arrow.to, arrow.from);
    if (!arrow.points_back && arrow.kind != FlowLink::kAlias) paths.Add(arrow);
  }
  std::vector<Arrow> kept;
  std::vector<Arrow> implied;
  for (const Arrow& arrow : arrows) {
    const bool is_exact = nodes.at(arrow.from).steps == 1 && nodes.at(arrow.to).steps == 1;
    const bool is_needed = is_exact || arrow.kind != FlowLink::kDevice ||
                           (!arrow.points_back && !paths.LeadAround(arrow));
    (is_needed ? kept : implied).push_back(arrow);
  }
  std::ranges::stable_sort(implied, std::greater(), &Arrow::bytes);
  // Of arrows that weigh the same, all stay or none, or equal layers would look different.
  const size_t extras = std::max<size_t>(8, nodes.size() / 3);
  const int64_t too_light = implied.size() > extras ? implied[extras].bytes : -1;
  std::ranges::copy_if(implied, std::back_inserter(kept),
                       [&](const Arrow& arrow) { return arrow.bytes > too_light; });
  std::ranges::sort(kept, {}, [](const Arrow& a) { return std::tuple(a.from, a.to, a.kind); });
  return kept;
}

}  // namespace

Arrows MergeLinks(const Flow& flow, const std::vector<int>& node_of_step) {
  const std::vector<Arrow> all = Merged(flow, node_of_step);
  if (all.size() > kMaxThinnedArrows) return {all};
  Arrows arrows{Thinned(all, NodesOf(flow, node_of_step))};
  arrows.left_out = std::ssize(all) - std::ssize(arrows.shown);
  return arrows;
}

}  // namespace hloom
