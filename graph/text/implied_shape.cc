#include "graph/text/implied_shape.h"

namespace hloom {
namespace {

Shape ElementwiseShape(Opcode opcode, std::span<Instruction* const> operands) {
  // The first operand of these two may be a scalar or a predicate.
  const Shape shape = operands[opcode == Opcode::kSelect || opcode == Opcode::kClamp]->shape();
  if (opcode == Opcode::kCopy) return shape;
  if (!shape.IsArray()) return {};
  switch (opcode) {
    case Opcode::kCompare:
    case Opcode::kIsFinite:
      return shape.WithType(ElementType::kPred);
    case Opcode::kAbs:
    case Opcode::kReal:
    case Opcode::kImag:
      return shape.WithType(ComponentType(shape.type()));
    case Opcode::kBitcastConvert:
    case Opcode::kComplex:
    case Opcode::kConvert:
    case Opcode::kStochasticConvert:
      return {};
    default:
      return shape;
  }
}

Shape TupleOf(std::span<Instruction* const> operands) {
  std::vector<Shape> elements;
  // Shapes that are not written could double with every line.
  int64_t text_bytes = 0;
  for (const Instruction* operand : operands) {
    elements.push_back(operand->shape());
    text_bytes += static_cast<int64_t>(operand->shape().text().size());
  }
  constexpr int64_t kMostImpliedText = 1 << 16;
  return text_bytes > kMostImpliedText ? Shape() : Shape::CheckedTuple(elements).value_or(Shape());
}

}  // namespace

Shape ImpliedShape(const InstructionSpec& spec) {
  if ((InfoOf(spec.opcode).traits & kElementwise) != 0) {
    return ElementwiseShape(spec.opcode, spec.operands);
  }
  switch (spec.opcode) {
    case Opcode::kTuple:
      return TupleOf(spec.operands);
    case Opcode::kGetTupleElement: {
      const std::vector<Shape>& elements = spec.operands[0]->shape().elements();
      const int64_t index = spec.attributes.Get(attr::kIndex);
      return index >= 0 && index < elements.size() ? elements[index] : Shape();
    }
    case Opcode::kAddDependency:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kOptBarrier:
    case Opcode::kReverse:
    case Opcode::kWhile:
      return spec.operands.empty() ? Shape() : spec.operands[0]->shape();
    case Opcode::kCall:
    case Opcode::kConditional:
    case Opcode::kFusion:
      return spec.callees.empty() ? Shape() : spec.callees[0]->root().shape();
    default:
      return {};
  }
}

}  // namespace hloom
