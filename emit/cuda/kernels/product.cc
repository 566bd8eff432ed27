// An implicit matrix product: a block sums one tile of the result, from slabs of both factors that
// it computes into shared memory. Convolutions use it, and the dots that cuBLAS cannot take.
#include <algorithm>

#include "emit/cuda/kernels/contraction.h"
#include "emit/cuda/kernels/parts.h"
#include "graph/strings.h"

namespace hloom::cuda {
namespace {

// A block's threads form a square, and each owns every kSide-th row and column of the tile.
constexpr int kSide = 16;
constexpr int kSlabDepth = 16;
constexpr int kMaxOwned = 4;
constexpr int64_t kMinFreeExtent = 4;
constexpr int64_t kMinDepth = 8;
static_assert(kSide * kSide == kBlockThreads && kSide * kSlabDepth == kBlockThreads);

class TiledProduct {
 public:
  TiledProduct(KernelContext& context, Sweep sweep, const Instruction& hero)
      : context_(&context), sweep_(std::move(sweep)), hero_(&hero), product_(hero) {
    const int most = ByteWidth(product_.sum_type()) > 8 ? kMaxOwned / 2 : kMaxOwned;
    for (int side : {0, 1}) {
      while (owned_[side] < most && Edge(side) < product_.free_extent(side)) owned_[side] *= 2;
    }
    // A long sum with few results needs the blocks more than it needs the reuse.
    for (int side : {0, 1, 0, 1}) {
      const bool fills = Product(Grid()) * kBlockThreads * kMaxOwned >= kThreadsToFillDevice;
      if (!fills && owned_[side] > 1) owned_[side] /= 2;
    }
  }

  int Edge(int side) const { return kSide * owned_[side]; }
  IntList Grid() const {
    return {product_.batches(), CeilDivide(product_.free_extent(0), Edge(0)),
            CeilDivide(product_.free_extent(1), Edge(1))};
  }

  void operator()(const Index& block) const {
    KernelBuilder& b = context_->builder();
    const ElementType type = product_.sum_type();
    const IndexList tile = Delinearize(block, Grid());
    const std::array<Buffer, 2> slabs = {
        b.Allocate(BufferSpace::kShared, "left", type, {kSlabDepth, Edge(0)}, 1),
        b.Allocate(BufferSpace::kShared, "right", type, {kSlabDepth, Edge(1)}, 1)};
    const Buffer sums = b.Allocate(BufferSpace::kLocal, "sums", type, {owned_[0], owned_[1]});
    ForEachOwned([&](const IndexList& own) { b.Store(sums, own, b.Zero(type)); });

    b.For("slab", CeilDivide(Product(product_.depth()), kSlabDepth), [&](const Index& slab) {
      for (int side : {0, 1}) FillSlab(slabs[side], side, tile, slab);
      b.Barrier();
      b.For("k", kSlabDepth, [&](const Index& k) {
        ForEachOwned([&](const IndexList& own) {
          b.Store(sums, own,
                  b.Call("sum", type, "MultiplyAdd",
                         {b.Load(slabs[0], {k, InTile(0, own)}),
                          b.Load(slabs[1], {k, InTile(1, own)}), b.Load(sums, own)}));
        });
      });
      b.Barrier();
    });

    ForEachOwned([&](const IndexList& own) {
      const auto within = [&](int side, KernelBuilder::EmitAt body) {
        b.Within(side == 0 ? "row" : "column", tile[1 + side] * Edge(side) + InTile(side, own),
                 product_.free_extent(side), body);
      };
      within(0, [&](const Index& row) {
        within(1, [&](const Index& column) {
          context_->elements().Fix(*hero_, {b.Convert(b.Load(sums, own), hero_->shape().type())});
          sweep_.visit(
              Linearize(product_.ResultIndex(tile[0], {row, column}), hero_->shape().Strides()));
        });
      });
    });
  }

 private:
  Index InTile(int side, const IndexList& own) const {
    const Index& thread = context_->builder().thread();
    return own[side] * kSide + (side == product_.MinorSide() ? thread % kSide : thread / kSide);
  }

  void ForEachOwned(absl::FunctionRef<void(const IndexList&)> visit) const {
    KernelBuilder& b = context_->builder();
    b.Lanes(owned_[0], [&](const Index& row) {
      b.Lanes(owned_[1], [&](const Index& column) { visit({row, column}); });
    });
  }

  // What lies outside the factor is zero.
  void FillSlab(Buffer slab, int side, const IndexList& tile, const Index& number) const {
    KernelBuilder& b = context_->builder();
    b.For("pass", owned_[side], [&](const Index& pass) {
      const Index cell = pass * kBlockThreads + b.thread();
      const bool along_depth = product_.RunsAlongDepth(side);
      const Index k = along_depth ? cell % kSlabDepth : cell / Edge(side);
      const Index free = along_depth ? cell / kSlabDepth : cell % Edge(side);
      const Buffer factor = b.Variable("factor", b.Zero(product_.sum_type()));
      b.Within("k", number * kSlabDepth + k, Product(product_.depth()), [&](const Index& term) {
        b.Within(side == 0 ? "row" : "column", tile[1 + side] * Edge(side) + free,
                 product_.free_extent(side), [&](const Index& at) {
                   std::array<Index, 2> place;
                   place[side] = at;
                   b.Store(factor, {},
                           product_.Factor(context_->elements(), side,
                                           product_.ResultIndex(tile[0], place),
                                           Delinearize(term, product_.depth())));
                 });
      });
      b.Store(slab, {k, free}, b.Load(factor));
    });
  }

  KernelContext* context_;
  Sweep sweep_;
  const Instruction* hero_;
  Contraction product_;
  std::array<int, 2> owned_ = {1, 1};  // Rows and columns for each thread.
};

}  // namespace

std::optional<Part> ProductPart(KernelContext& context, const Sweep& sweep, const Survey& survey) {
  for (const Instruction* node : survey.aligned) {
    if (!node->Is(Opcode::kDot) && !node->Is(Opcode::kConvolution)) continue;
    const Contraction product(*node);
    const int64_t depth = Product(product.depth());
    if (std::min(product.free_extent(0), product.free_extent(1)) < kMinFreeExtent ||
        depth < kMinDepth) {
      continue;
    }
    const TiledProduct tiled(context, sweep, *node);
    return Part{
        Product(tiled.Grid()),
        StrCat("Products of ", product.free_extent(0), " x ", depth, " by ", depth, " x ",
               product.free_extent(1), ", in tiles of ", tiled.Edge(0), " x ", tiled.Edge(1)),
        tiled};
  }
  return std::nullopt;
}

}  // namespace hloom::cuda
