// The reference interpreter: XLA's semantics on one device. Modules must have passed the verifier.
//
// Floats are computed in double precision and rounded to their type after every op; reductions and
// products round once, at the end. Memory spaces mean nothing here, and layouts only to a bitcast.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/module.h"

namespace hloom {

struct EvalLimits {
  int64_t bytes = int64_t{4} << 30;  // Of the arrays that are alive at once.
  // A step is about a nanosecond, but is counted, not timed, so every machine refuses alike.
  int64_t steps = 60'000'000'000;
};

// A Refusal that names the first instruction that cannot run, or the limit that a run would pass.
absl::Status CheckRunnable(const Module& module, const EvalLimits& limits = {});

// Arguments and results are leaves: tuples are flattened, depth first.
absl::StatusOr<std::vector<Literal>> RunModule(const Module& module,
                                               std::span<const Literal> arguments,
                                               const EvalLimits& limits = {});

// One instruction, for constant folding. The result has the instruction's shape.
absl::StatusOr<Literal> Evaluate(const Instruction& instruction,
                                 std::span<const Literal* const> operands,
                                 const EvalLimits& limits = {});

}  // namespace hloom
