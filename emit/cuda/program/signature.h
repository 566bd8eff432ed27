// A bundle's arguments and results, with tuples flattened depth first.
#pragma once

#include <string_view>
#include <vector>

#include "graph/module.h"

namespace hloom::cuda {

struct SignatureArray {
  Shape shape;
  std::string_view name;  // Of the parameter; empty for a result.
  int alias = -1;         // Of a result: an argument.
  bool must_alias = false;
};

struct Signature {
  explicit Signature(const Module& module);

  std::vector<SignatureArray> arguments;
  std::vector<SignatureArray> results;
};

}  // namespace hloom::cuda
