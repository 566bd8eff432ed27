// The steps of a flow as a tree of loops and name scopes, in which a picture opens what fits.
#pragma once

#include <string>
#include <vector>

#include "emit/dot/flow.h"

namespace hloom {

struct Group {
  enum Kind : uint8_t {
    kStep,
    kRegion,     // See FlowRegion.
    kScope,      // A level of the user's op names.
    kRun,        // Neighbours, gathered so that no group has too many children.
    kSignature,  // Arguments or results, of one memory space.
  };

  Kind kind = kStep;
  int index = 0;      // Of the step or the region.
  std::string title;  // A run may have none.
  int parent = -1;
  std::vector<int> children;  // In program order.
  double weight = 0;          // How much there is to see in it.
  bool is_open = false;
};

class Outline {
 public:
  // Of the steps for which `is_shown` is true. Only the root is open.
  Outline(const Flow& flow, const std::vector<bool>& is_shown);

  static constexpr int kRoot = 0;
  const Group& operator[](int id) const { return groups_[id]; }
  int size() const { return static_cast<int>(groups_.size()); }

  // Opens these and what holds them, whatever that costs. Then opens the heaviest groups
  // within them, or anywhere if there are none, for as long as at most `max_nodes` are in view.
  void Open(const std::vector<int>& wanted, int64_t max_nodes);
  // For each step, the step or closed group that stands for it; -1 if it is not shown.
  std::vector<int> NodesOfSteps() const;

 private:
  friend class OutlineBuilder;

  void OpenGroup(int id);
  std::vector<int> OpenedTogether(int id) const;
  void AssignNodes(int id, int node, std::vector<int>& nodes) const;

  std::vector<Group> groups_;
  size_t step_count_;
  int64_t nodes_in_view_ = 1;
};

}  // namespace hloom
