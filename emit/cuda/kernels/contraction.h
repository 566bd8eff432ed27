// A dot or a convolution, seen as a batch of matrix products.
#pragma once

#include <array>

#include "emit/cuda/kernels/elements.h"

namespace hloom::cuda {

class Contraction {
 public:
  explicit Contraction(const Instruction& op);

  int64_t batches() const { return batches_; }
  // Side 0 is the left factor, whose free extent is the rows; side 1 gives the columns.
  int64_t free_extent(int side) const { return free_extents_[side]; }
  const IntList& depth() const { return depth_; }  // The extents that are summed over.
  ElementType sum_type() const;
  // Whether neighbours in memory differ in depth, rather than in row or column.
  bool RunsAlongDepth(int side) const;
  // The side along whose free extent the result's elements are neighbours.
  int MinorSide() const;

  IndexList ResultIndex(const Index& batch, const std::array<Index, 2>& free) const;
  // One side's factor in one term of the sum for a result element, in sum_type().
  Scalar Factor(Elements& elements, int side, const IndexList& result, const IndexList& term) const;

 private:
  Scalar ConvolutionFactor(Elements& elements, int side, const IndexList& result,
                           IndexList term) const;

  const Instruction* op_;
  int64_t batches_ = 1;
  std::array<int64_t, 2> free_extents_ = {1, 1};
  IntList depth_;
  // Of the result, major first. A convolution's batches are its groups, which divide its features.
  IntList batch_dimensions_;
  std::array<IntList, 2> free_dimensions_;
};

}  // namespace hloom::cuda
