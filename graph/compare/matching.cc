#include "graph/compare/matching.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "absl/container/flat_hash_map.h"

namespace hloom {
namespace {

using Pair = std::pair<const Instruction*, const Instruction*>;

// Starts from the pairs that are certain and spreads along the edges, surest first: a wrong guess
// early on would show everything behind it as changed.
class Matcher {
 public:
  Matcher(MatchedSide& a, MatchedSide& b) : a_(a), b_(b) {}

  void Run() {
    const size_t shared_parameters =
        std::min(a_.computation.parameters().size(), b_.computation.parameters().size());
    for (size_t i = 0; i < shared_parameters; ++i) {
      Match(a_.computation.parameter(i), b_.computation.parameter(i));
    }
    for (const Instruction* one : a_.order) ++values_[a_.fingerprints.OfValue(*one)].count_in_a;
    for (const Instruction* one : b_.order) {
      values_[b_.fingerprints.OfValue(*one)].in_b.push_back(one);
    }
    Propose(a_.computation.root(), b_.computation.root());
    MatchUniqueValues();
    MatchUsers();
    MatchLikelyPairs();
    MatchRepeatedValues();
    MatchUsers();
    MatchLikelyPairs();
  }

 private:
  struct EqualValues {
    int count_in_a = 0;
    std::vector<const Instruction*> in_b;
  };

  bool AreFree(const Instruction& a, const Instruction& b) const {
    return a_.partner[a] == nullptr && b_.partner[b] == nullptr;
  }
  bool LookAlike(const Instruction& a, const Instruction& b) const {
    return a_.fingerprints.OfOperation(a) == b_.fingerprints.OfOperation(b);
  }

  bool OperandsLookAlike(const Instruction& a, const Instruction& b) const {
    return std::ranges::equal(a.OperandList(), b.OperandList(),
                              [this](const auto* x, const auto* y) { return LookAlike(*x, *y); });
  }

  bool Match(const Instruction& a, const Instruction& b) {
    if (!AreFree(a, b)) return false;
    a_.partner[a] = &b;
    b_.partner[b] = &a;
    unexplored_.emplace_back(&a, &b);
    return true;
  }

  // `a` and `b` stand in the same place.
  void Propose(const Instruction& a, const Instruction& b) {
    if (!AreFree(a, b)) return;
    if (LookAlike(a, b)) {
      Match(a, b);
    } else {
      unlike_.emplace_back(&a, &b);
    }
  }

  void MatchOperands() {
    for (; !unexplored_.empty(); unexplored_.pop_front()) {
      const auto [a, b] = unexplored_.front();
      for (int i = 0; i < std::min(a->operand_count(), b->operand_count()); ++i) {
        Propose(a->operand(i), b->operand(i));
      }
    }
  }

  void MatchUniqueValues() {
    for (const Instruction* a : a_.order) {
      const EqualValues& equal = values_[a_.fingerprints.OfValue(*a)];
      if (equal.count_in_a == 1 && equal.in_b.size() == 1) Match(*a, *equal.in_b[0]);
    }
    MatchOperands();
  }

  // From the end, so that users choose among equal operands.
  void MatchRepeatedValues() {
    for (const Instruction* a : std::views::reverse(a_.order)) {
      std::vector<const Instruction*>& in_b = values_[a_.fingerprints.OfValue(*a)].in_b;
      for (; a_.partner[*a] == nullptr && !in_b.empty(); in_b.pop_back()) Match(*a, *in_b.back());
      MatchOperands();
    }
  }

  // Pairs instructions that do the same to operands that are partners.
  void MatchUsers() {
    absl::flat_hash_map<std::vector<uint64_t>, const Instruction*> users_in_b;
    for (const Instruction* b : b_.order) {
      if (b_.partner[*b] != nullptr || b->operand_count() == 0) continue;
      std::vector<uint64_t> key = {b_.fingerprints.OfOperation(*b)};
      for (const Instruction& operand : b->operands()) key.push_back(operand.id());
      users_in_b.try_emplace(std::move(key), b);
    }
    for (const Instruction* a : a_.order) {
      if (a_.partner[*a] != nullptr) continue;
      std::vector<uint64_t> key = {a_.fingerprints.OfOperation(*a)};
      for (const Instruction& operand : a->operands()) {
        key.push_back(a_.partner[operand] != nullptr ? a_.partner[operand]->id() : -1);
      }
      if (const auto b = users_in_b.find(key); b != users_in_b.end()) Match(*a, *b->second);
    }
    MatchOperands();
  }

  void MatchLikelyPairs() {
    for (; !unlike_.empty(); unlike_.pop_front()) {
      const auto [a, b] = unlike_.front();
      const bool is_likely = a->opcode() == b->opcode() || a->shape() == b->shape();
      // In a stack of equal layers, an insertion would also explain a mere change of operation.
      const bool is_changed_in_place = is_likely && OperandsLookAlike(*a, *b);
      if (is_changed_in_place || (!MatchPastInsertion(*a, *b) && is_likely)) Match(*a, *b);
      MatchOperands();
    }
  }

  // Whether one of the two is new, and reads the other's partner.
  bool MatchPastInsertion(const Instruction& a, const Instruction& b) {
    if (!AreFree(a, b)) return false;
    for (const Instruction& operand : b.operands()) {
      if (LookAlike(a, operand) && Match(a, operand)) return true;
    }
    for (const Instruction& operand : a.operands()) {
      if (LookAlike(operand, b) && Match(operand, b)) return true;
    }
    return false;
  }

  MatchedSide& a_;
  MatchedSide& b_;
  absl::flat_hash_map<uint64_t, EqualValues> values_;
  std::deque<Pair> unexplored_;
  std::deque<Pair> unlike_;
};

}  // namespace

void MatchInstructions(MatchedSide& a, MatchedSide& b) { Matcher(a, b).Run(); }

}  // namespace hloom
