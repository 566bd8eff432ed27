// C++ expressions for where a value lives, and for the scalars that the host holds itself.
#pragma once

#include <string>

#include "emit/cuda/program/constant_pool.h"
#include "graph/analysis/memory_plan.h"
#include "graph/analysis/window.h"

namespace hloom::cuda {

class HostValues {
 public:
  HostValues(const PlannedModule& planned, ConstantPool& constants)
      : planned_(&planned), constants_(&constants) {}

  // A char pointer, `offset` bytes into the slice; nullptr for a value without bytes.
  std::string Address(const Slice& slice, int64_t offset = 0) const;
  std::string Address(ValueId id) const;
  // The start of a window of `instruction`, whose result is `result`.
  std::string Address(const Instruction& instruction, const BufferWindow& window,
                      ValueId result) const;
  std::string ConstantAddress(const Literal& array, Shape shape) const;

  // A host scalar, in the type of its definition: a literal, or a variable.
  std::string Held(ValueId id) const;
  bool NeedsVariable(ValueId id) const;
  // The value of an integer or pred scalar, for which the host may have to wait.
  std::string ValueOf(const Instruction& scalar) const;

 private:
  const PlannedModule* planned_;
  ConstantPool* constants_;
};

}  // namespace hloom::cuda
