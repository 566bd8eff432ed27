// The kernel IR's index algebra, and its lowering steps one at a time.
#include "emit/cuda/ir/lowering.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "emit/cuda/ir/builder.h"
#include "emit/cuda/ir/printer.h"
#include "emit/cuda/kernels/generate.h"
#include "tests/support/modules.h"

namespace hloom::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

int64_t ValueAt(const Index& index, IntSpan variables) {
  int64_t sum = index.constant();
  for (const auto& [atom, factor] : index.terms()) {
    int64_t value = atom->IsDigit() ? ValueAt(atom->base, variables) / atom->divisor
                                    : variables[atom->variable];
    if (atom->modulus != 0) value %= atom->modulus;
    sum += factor * value;
  }
  return sum;
}

TEST(Index, SimplifiesWithoutChangingValuesOrLeavingItsRange) {
  std::mt19937 random(7);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 3000; ++trial) {
    AtomPool pool;
    IntList variables;
    std::vector<std::pair<Index, int64_t>> known;
    for (int i = 0; i < 3; ++i) {
      const int64_t max = IntList{1, 3, 11, 255}[below(4)];
      variables.push_back(below(max + 1));
      known.emplace_back(Index(pool.Variable(i, 0, max)), variables.back());
    }
    for (int step = 0; step < 10; ++step) {
      const auto [a, x] = known[below(std::ssize(known))];
      const auto [b, y] = known[below(std::ssize(known))];
      const int64_t n = IntList{2, 3, 4, 6, 8, 12}[below(6)];
      const int64_t remainder = (x % n + n) % n;
      const std::pair<Index, int64_t> choices[] = {{Recombined(a * n + b), x * n + y},
                                                   {Recombined(a / n * n + a % n - b), x - y},
                                                   {a - n, x - n},
                                                   {a / n, (x - remainder) / n},
                                                   {a % n, remainder}};
      const auto& [index, value] = known.emplace_back(choices[below(5)]);
      ASSERT_EQ(ValueAt(index, variables), value) << trial;
      ASSERT_TRUE(index.min() <= value && value <= index.max()) << trial;
      const Bound coarse = Coarsened({index, 2 * n});
      const int64_t coarse_value = ValueAt(coarse.index, variables);
      ASSERT_EQ(0 <= coarse_value && coarse_value < coarse.limit, 0 <= value && value < 2 * n);
    }
  }
}

TEST(Index, SplittingAndRejoiningLeavesNoDivisionInAnyLayout) {
  const Shape shape = Shape::Array(ElementType::kF32, IntList{3, 1, 8, 6});
  IntList order = {0, 1, 2, 3};
  do {
    const Shape laid_out = shape.WithMinorToMajor(order);
    AtomPool pool;
    const Index position = Index(pool.Variable(0, 0, 35)) * 4 + Index(pool.Variable(1, 0, 3));
    EXPECT_EQ(Linearize(IndexAt(position, laid_out), laid_out.Strides()), position);
  } while (std::ranges::next_permutation(order).found);
}

// Copies a column-major matrix through a padded tile.
Kernel CopyThroughTile() {
  Kernel kernel{.name = "copy"};
  KernelBuilder b(kernel);
  const Shape shape = Shape::Array(ElementType::kF32, IntList{3, 5});
  const Buffer in = b.Parameter({.shape = shape.WithMinorToMajor(IntList{0, 1})}, "in");
  b.Allocate(BufferSpace::kShared, "flags", ElementType::kPred, {3});
  const Buffer tile = b.Allocate(BufferSpace::kShared, "tile", ElementType::kF32, {3, 5}, 1);
  b.Store(tile, {2, 1}, b.Load(in, {2, 1}));
  b.For("repeat", 1000, [&](const Index&) {
    b.ForEach("i", shape.dimensions(),
              [&](const IndexList& index) { b.Store(tile, index, b.Load(in, index)); });
  });
  return kernel;
}

TEST(Flatten, FollowsLayoutsAndSizesSharedMemory) {
  Kernel kernel = CopyThroughTile();
  EXPECT_THAT(KernelText(kernel), HasSubstr("in[2, 1]"));
  Flatten(kernel);
  EXPECT_THAT(KernelText(kernel), HasSubstr("in[5]"));
  EXPECT_THAT(KernelText(kernel), HasSubstr("[13] ="));
  EXPECT_EQ(kernel.shared_bytes, 4 + 3 * 6 * 4);
  for (const BufferInfo& buffer : kernel.buffers) EXPECT_EQ(buffer.dimensions.size(), 1);
}

TEST(Flatten, TwiceChangesNothing) {
  Kernel kernel = CopyThroughTile();
  Flatten(kernel);
  const std::string once = KernelText(kernel);
  const int64_t shared_bytes = kernel.shared_bytes;
  Flatten(kernel);
  EXPECT_EQ(KernelText(kernel), once);
  EXPECT_EQ(kernel.shared_bytes, shared_bytes);
}

TEST(Unroll, DecidesAlikeBeforeAndAfterFlattening) {
  Kernel before = CopyThroughTile();
  Unroll(before);
  Flatten(before);
  Kernel after = CopyThroughTile();
  Flatten(after);
  Unroll(after);
  EXPECT_EQ(KernelText(before), KernelText(after));
  EXPECT_THAT(KernelText(after), HasSubstr("#pragma unroll\n"));
  EXPECT_THAT(KernelText(after), HasSubstr("#pragma unroll 2\n"));
}

std::string Lowered(const std::string& entry) {
  const std::unique_ptr<Module> module = ModuleFrom("HloModule m\nENTRY e {\n" + entry + "\n}");
  Kernel kernel = std::move(GenerateKernels({&module->entry().root()}).value().at(0));
  for (const LoweringStep& step : kLoweringSteps) step.run(kernel);
  return KernelText(kernel);
}

TEST(NarrowIndices, WidensOnlyPast31Bits) {
  EXPECT_THAT(Lowered("p = s8[2147483648] parameter(0)\nr = s8[2147483648] not(p)"),
              Not(HasSubstr("int64_t")));
  EXPECT_THAT(Lowered("p = s8[2147483664] parameter(0)\nr = s8[2147483664] not(p)"),
              HasSubstr("const int64_t block"));
  EXPECT_THAT(Lowered("p = s8[3,1073741824] parameter(0)\n"
                      "r = s8[3,4] slice(p), slice={[0:3], [0:4]}"),
              HasSubstr("const int64_t"));
}

TEST(Vectorize, WidensOnlyWhatIsProvablyAligned) {
  const auto slice = [](const std::string& range) {
    return Lowered("p = f32[8,64] parameter(0)\nr = f32[8,32] slice(p), slice={[0:8], " + range +
                   "}");
  };
  EXPECT_THAT(slice("[4:36]"), HasSubstr("LoadVector"));
  EXPECT_THAT(slice("[3:35]"), Not(HasSubstr("LoadVector")));
  EXPECT_THAT(slice("[3:35]"), HasSubstr("StoreVector"));
  EXPECT_THAT(slice("[0:64:2]"), Not(HasSubstr("LoadVector")));
  EXPECT_THAT(Lowered("p = f32[8,4] parameter(0)\nr = f32[8,8] concatenate(p, p), dimensions={1}"),
              HasSubstr("LoadVector"));
}

TEST(Nest, MovesNoLoadPastAStore) {
  Kernel kernel{.name = "swap"};
  KernelBuilder b(kernel);
  const Buffer pair = b.Parameter({.shape = Shape::Array(ElementType::kS32, IntList{2})}, "pair");
  const Scalar first = b.Load(pair, {0});
  b.Store(pair, {0}, b.Load(pair, {1}));
  b.Store(pair, {1}, first);
  Nest(kernel);
  EXPECT_THAT(KernelText(kernel), HasSubstr("  const s32 pair_2 = pair[0];\n"
                                            "  pair[0] = pair[1];\n"
                                            "  pair[1] = pair_2;\n"));
}

}  // namespace
}  // namespace hloom::cuda
