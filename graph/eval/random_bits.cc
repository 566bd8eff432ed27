// rng-bit-generator: the counter-based generators Threefry-2x32-20 and Philox-4x32-10 (Salmon et
// al., 2011), with the words placed in the result as XLA places them.
#include <algorithm>
#include <bit>

#include "graph/eval/operations.h"

namespace hloom {
namespace {

uint32_t Low(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t High(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

std::array<uint32_t, 2> Threefry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<uint32_t, 3> keys = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  std::array<uint32_t, 2> x = {Low(counter) + keys[0], High(counter) + keys[1]};
  for (uint32_t group = 1; group <= 5; ++group) {
    for (uint32_t round = 4 * (group - 1); round < 4 * group; ++round) {
      x[0] += x[1];
      x[1] = std::rotl(x[1], kRotations[round % 8]) ^ x[0];
    }
    x[0] += keys[group % 3];
    x[1] += keys[(group + 1) % 3] + group;
  }
  return x;
}

std::array<uint32_t, 4> Philox(uint64_t key, unsigned __int128 counter) {
  const auto top = static_cast<uint64_t>(counter >> 64);
  std::array<uint32_t, 4> x = {Low(counter), High(counter), Low(top), High(top)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * x[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * x[2];
    x = {High(b) ^ x[1] ^ (Low(key) + round * 0x9E3779B9), Low(b),
         High(a) ^ x[3] ^ (High(key) + round * 0xBB67AE85), Low(a)};
  }
  return x;
}

bool IsWide(const Literal& bits) { return BitWidth(bits.shape.type()) == 64; }

// One block serves two neighbours along the first even dimension, or else the longest. Returns how
// many blocks that takes.
int64_t FillWithPairs(uint64_t key, uint64_t counter, Literal& bits) {
  const IntList extents = bits.shape.rank() > 0 ? bits.shape.dimensions() : IntList{1};
  auto split = std::ranges::find_if(extents, [](int64_t extent) { return extent % 2 == 0; });
  if (split == extents.end()) split = std::ranges::max_element(extents);
  const int64_t along = split - extents.begin();
  IntList halved = extents;
  halved[along] = (*split + 1) / 2;
  const Shape blocks = Shape::Array(ElementType::kPred, halved);
  const View numbering(blocks);
  int64_t position = 0;
  ForEachIndex(extents, [&](IntSpan index) {
    IntList block(index.begin(), index.end());
    block[along] /= 2;
    bits.SetBits(position++,
                 Threefry(key, counter + numbering.PositionOf(block))[index[along] % 2]);
  });
  return blocks.element_count();
}

Results ThreefryBits(const Operation& o) {
  std::vector<Literal> results = {o.operand(0), o.Blank(1)};
  const uint64_t key = o.operand(0).BitsAt(0);
  const uint64_t counter = o.operand(0).BitsAt(1);
  Literal& bits = results[1];
  const int64_t blocks =
      IsWide(bits) ? bits.shape.element_count() : FillWithPairs(key, counter, bits);
  for (int64_t i = 0; IsWide(bits) && i < blocks; ++i) {
    bits.SetBits(i, std::bit_cast<uint64_t>(Threefry(key, counter + i)));
  }
  results[0].SetBits(1, counter + blocks);
  return results;
}

Results PhiloxBits(const Operation& o) {
  std::vector<Literal> results = {o.operand(0), o.Blank(1)};
  Literal& state = results[0];
  Literal& bits = results[1];
  const uint64_t key = state.BitsAt(0);
  // A state of two words lends its key to the top of the counter.
  const bool is_long = state.shape.element_count() == 3;
  auto counter =
      static_cast<unsigned __int128>(is_long ? state.BitsAt(2) : key) << 64 | state.BitsAt(1);
  for (int64_t position = 0; position < bits.shape.element_count();) {
    const std::array<uint32_t, 4> block = Philox(key, counter++);
    for (int word = 0; word < 4 && position < bits.shape.element_count(); ++word) {
      uint64_t value = block[word];
      if (IsWide(bits)) value |= uint64_t{block[++word]} << 32;
      bits.SetBits(position++, value);
    }
  }
  state.SetBits(1, static_cast<uint64_t>(counter));
  if (is_long) state.SetBits(2, static_cast<uint64_t>(counter >> 64));
  return results;
}

}  // namespace

Evaluator RandomBitsEvaluator(const Instruction& instruction) {
  if (!instruction.Is(Opcode::kRngBitGenerator) || !instruction.shape().IsTuple()) return nullptr;
  const Shape state = instruction.operand(0).shape();
  const ElementType type = instruction.shape().element(1).type();
  if (state.type() != ElementType::kU64 || !IsInteger(type) || BitWidth(type) < 8) return nullptr;
  const int64_t words = state.element_count();
  const std::string& algorithm = instruction.Get(attr::kAlgorithm);
  if (algorithm == "rng_three_fry") return words == 2 ? ThreefryBits : nullptr;
  // XLA's default is Philox on both the CPU and the GPU.
  const bool is_philox = algorithm == "rng_philox" || algorithm == "rng_default";
  return is_philox && (words == 2 || words == 3) ? PhiloxBits : nullptr;
}

}  // namespace hloom
