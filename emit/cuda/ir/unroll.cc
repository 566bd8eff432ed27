#include <algorithm>

#include "emit/cuda/ir/lowering.h"

namespace hloom::cuda {
namespace {

// Enough accesses in flight to hide their latency, and few enough to stay in registers.
constexpr int64_t kMaxUnrolledAccesses = 64;
constexpr int64_t kMaxUnrolledCalls = 256;
constexpr int kPartialUnroll = 4;

// Of a body as the compiler will see it, with its inner loops unrolled.
struct Size {
  int64_t accesses = 0;
  int64_t calls = 0;
  bool has_barrier = false;

  bool FitsTimes(int64_t copies) const {
    return !has_barrier && std::max<int64_t>(accesses, 1) * copies <= kMaxUnrolledAccesses &&
           calls * copies <= kMaxUnrolledCalls;
  }
};

int FactorFor(const Statement& loop, const Size& body) {
  const Index& count = loop.indices[0];
  if (!count.IsConstant()) return 1;
  // Lanes subscript local arrays, which stay in registers only under constant subscripts.
  if (loop.kind == Statement::kLanes ||
      (count.constant() <= kMaxUnrolledAccesses && body.FitsTimes(count.constant()))) {
    return static_cast<int>(count.constant());
  }
  int factor = kPartialUnroll;
  while (factor > 1 && !body.FitsTimes(factor)) factor /= 2;
  return factor;
}

Size UnrollBody(const Kernel& kernel, Body& body) {
  Size size;
  for (Statement& statement : body) {
    const Size inner = UnrollBody(kernel, statement.body);
    if (statement.kind == Statement::kFor || statement.kind == Statement::kLanes) {
      statement.unroll = FactorFor(statement, inner);
    }
    const bool accesses = statement.buffer != Buffer::kNone &&
                          statement.kind != Statement::kAllocate &&
                          kernel[statement.buffer].space != BufferSpace::kLocal;
    size.accesses += inner.accesses * statement.unroll + (accesses ? 1 : 0);
    size.calls += inner.calls * statement.unroll + (statement.kind == Statement::kCall ? 1 : 0);
    size.has_barrier |= inner.has_barrier || statement.kind == Statement::kBarrier;
  }
  return size;
}

}  // namespace

void Unroll(Kernel& kernel) { UnrollBody(kernel, kernel.body); }

}  // namespace hloom::cuda
