// The kernel IR: a tree of statements over values that are each defined once, and over buffers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "emit/cuda/ir/index.h"
#include "graph/literal.h"

namespace hloom::cuda {

inline constexpr int kWarpSize = 32;
// Every member of a kernel is laid out for this many threads in a block.
inline constexpr int kBlockThreads = 256;
// Leaves a thread 128 registers. Without a stated bound, ptxas spills to fit more blocks.
inline constexpr int kMinResidentBlocks = 2;
inline constexpr int kVectorBytes = 16;

enum class Scalar : int { kNone = -1 };  // Names an entry of Kernel::scalars.
enum class Buffer : int { kNone = -1 };  // Names an entry of Kernel::buffers.
using Scalars = std::vector<Scalar>;

struct ScalarInfo {
  std::string text;  // A name, or how a literal is written.
  ElementType type = ElementType::kS64;
  bool is_index = false;  // Then Kernel::has_wide_indices gives its type.
};

enum class BufferSpace : uint8_t { kGlobal, kShared, kLocal };

struct BufferInfo {
  std::string name;
  BufferSpace space = BufferSpace::kGlobal;
  ElementType type = ElementType::kF32;
  IntList dimensions;  // One, once flattened.
  IntList strides;
  bool is_written = false;
  bool is_aliased = false;  // Another parameter points into the same memory, and one is written.
  int64_t shared_offset = 0;

  bool IsPlainVariable() const { return space == BufferSpace::kLocal && Product(dimensions) == 1; }
};

struct Statement {
  enum Kind : uint8_t {
    kComment,       // `text`
    kCall,          // result = text(operands)
    kLet,           // result = indices[0]
    kAllocate,      // A shared or local `buffer`, to the end of the enclosing body.
    kLoad,          // result = buffer[indices]
    kStore,         // buffer[indices] = operands[0]
    kAtomicAdd,     // buffer[indices] += operands[0]
    kAtomicUpdate,  // buffer[indices] = operands[0], which `body` computes from `result`, the old
    kLoadVector,    // All of local `lanes` = buffer[indices...]
    kStoreVector,   // The reverse.
    kIf,            // `body`, if every operand is true and 0 <= indices[i] < limits[i]
    kFor,           // `body`, for each `result` from 0 below indices[0]
    kLanes,         // The same, but no iteration reads what another writes to global memory.
    kBarrier,
  };

  Kind kind = kComment;
  Scalar result = Scalar::kNone;
  Buffer buffer = Buffer::kNone;
  Buffer lanes = Buffer::kNone;
  int unroll = 1;          // Of a loop: how many iterations the compiler should write out.
  bool is_nested = false;  // Written as part of a later statement.
  bool declares = false;   // Of a store: the allocation of its variable is nested in it.
  std::string text;
  Scalars operands;
  IndexList indices;
  IntList limits;
  std::vector<Statement> body;
};

using Body = std::vector<Statement>;

// What the host passes for one parameter.
struct KernelParameter {
  enum Source : uint8_t { kOperand, kResult, kScratch, kConstant };

  Source source = kOperand;
  int number = 0;  // Of an operand.
  int leaf = 0;
  int64_t offset = 0;                // Into the scratch space.
  const Literal* literal = nullptr;  // A constant inside the kernel, to be stored as `shape`.
  Shape shape;
  // One of these is set: a pointer, or a 64-bit integer.
  Buffer buffer = Buffer::kNone;
  Scalar scalar = Scalar::kNone;
};

struct Kernel {
  std::string name;
  std::vector<std::string> comments;
  int64_t blocks = 1;
  int64_t shared_bytes = 0;
  bool has_wide_indices = true;
  std::vector<KernelParameter> parameters;
  Body body;

  std::vector<ScalarInfo> scalars;
  std::vector<BufferInfo> buffers;
  std::unique_ptr<AtomPool> atoms = std::make_unique<AtomPool>();

  const ScalarInfo& operator[](Scalar scalar) const { return scalars[static_cast<int>(scalar)]; }
  const BufferInfo& operator[](Buffer buffer) const { return buffers[static_cast<int>(buffer)]; }
  BufferInfo& operator[](Buffer buffer) { return buffers[static_cast<int>(buffer)]; }

  // `stem` must be an identifier. It gets a number that makes it unique.
  std::string FreshName(std::string_view stem) const;
  Scalar Add(ScalarInfo scalar);
  Buffer Add(BufferInfo buffer);
  // A new index variable, which the caller must define.
  const Atom& AddIndex(std::string_view stem, int64_t min, int64_t max);
};

inline Scalar HolderOf(const Atom& variable) { return static_cast<Scalar>(variable.variable); }

}  // namespace hloom::cuda
