#include "graph/text/async_sugar.h"

#include "graph/strings.h"

namespace hloom {
namespace {

template <typename T>
void MoveAttribute(AttributeKey<T> key, Attributes& from, Attributes& to) {
  if (const T* value = from.Find(key)) {
    to = to.With(key, *value);
    from = from.Without(key);
  }
}

}  // namespace

OpcodeSpelling ReadOpcode(std::string_view text) {
  if (const std::optional<Opcode> opcode = OpcodeNamed(text)) return {*opcode};
  for (Opcode async : {Opcode::kAsyncStart, Opcode::kAsyncUpdate, Opcode::kAsyncDone}) {
    const std::string_view suffix = NameOf(async).substr(NameOf(async).find('-'));
    if (!text.ends_with(suffix)) continue;
    if (const auto wrapped = OpcodeNamed(text.substr(0, text.size() - suffix.size()))) {
      return {async, wrapped};
    }
  }
  return {Opcode::kUnknown};
}

Computation& WrapInAsyncComputation(Module& module, InstructionSpec& start, Opcode wrapped) {
  const auto name = [&](const auto&... suffix) {
    return module.Keep(StrCat(start.name, suffix...));
  };
  // The number tells apart starts of one name in different computations.
  Computation& inner = module.AddComputation(name("_computation_", module.computation_id_limit()));
  inner.spelling.is_async_sugar = true;
  inner.spelling.execution_thread = start.attributes.Get(attr::kAsyncExecutionThread);
  std::vector<Instruction*> parameters;
  for (const Instruction* operand : start.operands) {
    const int number = static_cast<int>(parameters.size());
    parameters.push_back(&inner.Add({.opcode = Opcode::kParameter,
                                     .shape = operand->shape(),
                                     .name = name("_", number, "_parameter"),
                                     .parameter_number = number,
                                     .source_offset = start.source_offset}));
  }
  InstructionSpec root = start;
  root.opcode = wrapped;
  root.shape = start.shape.element(1);
  root.operands = parameters;
  root.annotations = nullptr;
  root.name = name("_wrapped");
  start.attributes = {attr::kCalls, 1};
  MoveAttribute(attr::kAsyncExecutionThread, root.attributes, start.attributes);
  if (wrapped != Opcode::kCustomCall && wrapped != Opcode::kFusion) {
    MoveAttribute(attr::kOutputToOperandAliasing, root.attributes, start.attributes);
  }
  inner.set_root(inner.Add(root));
  return inner;
}

bool IsSugared(const Computation& computation) {
  return computation.spelling.is_async_sugar &&
         computation.instruction_count() == computation.parameters().size() + 1 &&
         computation.root().OperandList() == computation.parameters();
}

const Instruction* SugaredOperation(const Instruction& instruction) {
  const Instruction* start = &instruction;
  if (start->Is(Opcode::kAsyncDone)) start = &start->operand(0);
  while (start->Is(Opcode::kAsyncUpdate) && start->operand_count() > 0) start = &start->operand(0);
  if (!start->Is(Opcode::kAsyncStart) || start->callees().empty()) return nullptr;
  return IsSugared(start->callee()) ? &start->callee().root() : nullptr;
}

}  // namespace hloom
