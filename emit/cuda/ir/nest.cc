#include "emit/cuda/ir/lowering.h"

namespace hloom::cuda {
namespace {

// Calls and loads inside one statement, which keeps it to about a line.
constexpr int kMaxNested = 3;

class Nester {
 public:
  explicit Nester(const Kernel& kernel) : kernel_(kernel), uses_(kernel.scalars.size()) {
    CountUses(kernel.body);
  }

  void Rewrite(Body& body) {
    // Definitions since the last statement with an effect, and how much each holds.
    absl::flat_hash_map<Scalar, std::pair<Statement*, int>> movable;
    Statement* previous = nullptr;
    for (Statement& statement : body) {
      int nested = 0;
      for (Scalar operand : statement.operands) {
        const auto found = movable.find(operand);
        if (found == movable.end() || nested + found->second.second > kMaxNested) continue;
        found->second.first->is_nested = true;
        nested += found->second.second;
      }
      if (statement.kind == Statement::kStore && previous != nullptr) {
        JoinDeclaration(*previous, statement);
      }
      const bool defines = statement.kind == Statement::kCall ||
                           statement.kind == Statement::kLoad || statement.kind == Statement::kLet;
      if (!defines) {
        movable.clear();
      } else if (uses_[static_cast<int>(statement.result)] == 1) {
        movable[statement.result] = {&statement, nested + 1};
      }
      Rewrite(statement.body);
      previous = &statement;
    }
  }

 private:
  void JoinDeclaration(Statement& allocation, Statement& store) const {
    if (allocation.kind == Statement::kAllocate && allocation.buffer == store.buffer &&
        kernel_[store.buffer].IsPlainVariable()) {
      allocation.is_nested = store.declares = true;
    }
  }

  void CountUses(const Index& index) {
    for (const auto& [atom, factor] : index.terms()) {
      if (atom->IsDigit()) {
        CountUses(atom->base);
      } else {
        uses_[atom->variable] += 2;  // A subscript needs it under its name.
      }
    }
  }

  void CountUses(const Body& body) {
    for (const Statement& statement : body) {
      // The update's function may run more than once.
      const int times = statement.kind == Statement::kAtomicUpdate ? 2 : 1;
      for (Scalar operand : statement.operands) uses_[static_cast<int>(operand)] += times;
      for (const Index& index : statement.indices) CountUses(index);
      CountUses(statement.body);
    }
  }

  const Kernel& kernel_;
  std::vector<int> uses_;
};

}  // namespace

void Nest(Kernel& kernel) { Nester(kernel).Rewrite(kernel.body); }

}  // namespace hloom::cuda
