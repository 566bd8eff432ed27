#include "emit/cuda/program/host_values.h"

#include "emit/cuda/spelling.h"
#include "graph/check.h"
#include "graph/strings.h"

namespace hloom::cuda {
namespace {

std::string Plus(const std::string& base, int64_t offset) {
  return offset == 0 ? base : StrCat(base, " + ", offset);
}

}  // namespace

std::string HostValues::Address(const Slice& slice, int64_t offset) const {
  offset += slice.offset;
  switch (slice.kind) {
    case AllocationKind::kNone:
      return "nullptr";
    case AllocationKind::kConstant: {
      const Value& value = planned_->dataflow[slice.index];
      const Literal& array = LeafOf(value.definition->literal(), value.leaf);
      return Plus("constants", constants_->OffsetOf(array, value.shape) + offset);
    }
    case AllocationKind::kArgument:
      return Plus(StrCat("argument(", slice.index, ")"), offset);
    case AllocationKind::kResult:
      return Plus(StrCat("result(", slice.index, ")"), offset);
    default:
      return Plus(slice.kind == AllocationKind::kHostArena ? "host_arena" : "arena", offset);
  }
}

std::string HostValues::Address(ValueId id) const {
  const Slice slice = planned_->plan.SliceOf(id);
  // The copies pass gives memory to each host scalar that needs it.
  HLOOM_CHECK(slice.kind != AllocationKind::kNone || !HoldsData(planned_->dataflow[id]));
  return Address(slice);
}

std::string HostValues::Address(const Instruction& instruction, const BufferWindow& window,
                                ValueId result) const {
  const ValueId id = window.operand == BufferWindow::kResult
                         ? result
                         : planned_->dataflow.ValueOf(instruction.operand(window.operand));
  const Slice slice = planned_->plan.SliceOf(id);
  HLOOM_CHECK(slice.kind != AllocationKind::kNone);
  const int width = ByteWidth(window.type);
  std::string text = Address(slice, window.offset * width);
  for (const DynamicOffset& offset : window.dynamic_offsets) {
    StrAppend(text, " + ClampIndex(", ValueOf(instruction.operand(offset.operand)), ", ",
              offset.limit, ") * ", offset.stride * width);
  }
  return text;
}

std::string HostValues::ConstantAddress(const Literal& array, Shape shape) const {
  return Plus("constants", constants_->OffsetOf(array, shape));
}

bool HostValues::NeedsVariable(ValueId id) const {
  return planned_->loops.IsHostScalar(id) && !planned_->loops.ConstantValue(id) &&
         planned_->dataflow[id].kind != ValueKind::kBorrowed;
}

std::string HostValues::Held(ValueId id) const {
  id = planned_->dataflow.Owner(id);
  const Value& value = planned_->dataflow[id];
  if (const std::optional<int64_t> constant = planned_->loops.ConstantValue(id)) {
    return LiteralText(Literal::OfInteger(value.shape.type(), *constant));
  }
  const bool is_slot = value.kind == ValueKind::kLoopSlot;
  return StrCat(is_slot ? "counter" : IdentifierStem(value.definition->name()), "_", id);
}

std::string HostValues::ValueOf(const Instruction& scalar) const {
  const ValueId id = planned_->dataflow.ValueOf(scalar);
  const std::string_view type = NameOf(scalar.shape().type());
  if (!planned_->loops.IsHostScalar(id)) return StrCat("Read<", type, ">(", Address(id), ")");
  if (planned_->dataflow[id].shape.type() == scalar.shape().type()) return Held(id);
  return StrCat("BitcastConvert<", type, ">(", Held(id), ")");
}

}  // namespace hloom::cuda
