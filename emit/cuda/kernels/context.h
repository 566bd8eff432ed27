// One kernel under construction: its parameters, and the elements of its instruction.
#pragma once

#include "emit/cuda/kernels/elements.h"
#include "emit/cuda/kernels/generate.h"

namespace hloom::cuda {

class KernelContext {
 public:
  explicit KernelContext(const KernelSite& site);
  KernelContext(const KernelContext&) = delete;
  KernelContext& operator=(const KernelContext&) = delete;

  const Instruction& instruction() const { return *site_->instruction; }
  KernelBuilder& builder() { return builder_; }
  Elements& elements() { return elements_; }

  // The buffer of a result leaf, addressed as `shape`.
  Buffer Result(int leaf, Shape shape);
  Buffer Scratch(Shape shape, int64_t offset = 0);

  Kernel Finish() &&;

 private:
  Scalar ReadOperand(const Read& read);

  const KernelSite* site_;
  Kernel kernel_;
  KernelBuilder builder_;
  Elements elements_;
  absl::flat_hash_map<const Instruction*, int> operand_numbers_;         // Of a bare op.
  absl::flat_hash_map<std::pair<int, int>, size_t> operand_parameters_;  // By number and leaf.
  absl::flat_hash_map<int, Buffer> results_;
};

// A range of blocks with code of its own. `emit` gets the block's number within the range.
struct Part {
  int64_t blocks = 0;
  std::string description;
  std::function<void(const Index& block)> emit;
};

}  // namespace hloom::cuda
