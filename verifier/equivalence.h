// Whether a rewritten module still computes what the original did, judged by running both.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/module.h"

namespace hloom {

// What a module returned for some arguments.
class Reference {
 public:
  // Runs the module on `arguments`, or on seeded ones if there are none. A Refusal if it is too
  // large or cannot run.
  static absl::StatusOr<Reference> Of(const Module& module, std::vector<Literal> arguments,
                                      uint64_t seed);

  // Describes the first result of `rewritten` that differs, or why it cannot run.
  std::optional<std::string> Difference(const Module& rewritten) const;

 private:
  struct Trial {
    std::vector<Literal> arguments;
    std::vector<Literal> results;
  };

  std::vector<Trial> trials_;
  double tolerance_ = 0;
};

// Integers must be equal. Floats may differ by `tolerance` times the largest finite magnitude in
// `expected`, since passes may reorder sums; a NaN or an infinity matches only its like.
std::optional<std::string> ArrayDifference(const Literal& expected, const Literal& actual,
                                           double tolerance);

}  // namespace hloom
