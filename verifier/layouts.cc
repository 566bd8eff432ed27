#include "verifier/layouts.h"

#include "graph/analysis/call_graph.h"

namespace hloom {
namespace {

// How many leading operands must be ordered like the result.
int OrderedOperands(const Instruction& instruction) {
  if (!instruction.shape().IsArray()) return 0;
  switch (instruction.opcode()) {
    case Opcode::kCopy:
      return 0;
    case Opcode::kConcatenate:
      return instruction.operand_count();
    case Opcode::kDynamicUpdateSlice:
      return 2;
    case Opcode::kDynamicSlice:
    case Opcode::kPad:
    case Opcode::kReverse:
    case Opcode::kScatter:
    case Opcode::kSlice:
      return 1;
    default:
      return instruction.IsElementwise() ? instruction.operand_count() : 0;
  }
}

// Of arrays of one rank. Where a dimension stands matters only if both are wide in it.
bool OrderedAlike(Shape a, Shape b) {
  const IntList& other = b.layout().minor_to_major;
  if (a.layout().minor_to_major == other) return true;
  const auto matters = [&](int64_t d) { return a.dimension(d) > 1 && b.dimension(d) > 1; };
  size_t next = 0;
  for (int64_t d : a.layout().minor_to_major) {
    if (!matters(d)) continue;
    while (!matters(other[next])) ++next;
    if (other[next++] != d) return false;
  }
  return true;
}

void CheckAgainstHeader(const Instruction& instruction, Shape declared, Findings& findings) {
  for (int leaf = 0; leaf < declared.leaf_count(); ++leaf) {
    const Shape actual = instruction.shape().leaf(leaf);
    if (OrderedAlike(actual, declared.leaf(leaf))) continue;
    findings.Add(Rule::kLayoutMismatch, instruction,
                 {instruction, " holds ", actual.text(), ", but the header declares ",
                  declared.leaf(leaf).text()});
  }
}

}  // namespace

void CheckLayouts(const Module& module, Findings& findings) {
  const CallGraph calls(module);
  for (const Computation* computation : calls.sequential()) {
    for (const Instruction& instruction : computation->instructions()) {
      for (int i = OrderedOperands(instruction); i-- > 0;) {
        const Instruction& operand = instruction.operand(i);
        if (OrderedAlike(operand.shape(), instruction.shape())) continue;
        findings.Add(
            Rule::kLayoutMismatch, instruction,
            {instruction.opcode_text(), " cannot change a layout, but ", operand, " is ",
             operand.shape().text(), " and ", instruction, " is ", instruction.shape().text()});
        break;
      }
    }
  }
  const ModuleHeader& header = module.header;
  for (const Instruction* parameter : module.entry().parameters()) {
    CheckAgainstHeader(*parameter, header.parameter_shapes[parameter->parameter_number()],
                       findings);
  }
  CheckAgainstHeader(module.entry().root(), header.result_shape, findings);
}

}  // namespace hloom
