#include "graph/text/reader.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "graph/limits.h"
#include "graph/source.h"
#include "graph/text/attribute_text.h"
#include "graph/text/header_text.h"
#include "graph/text/literal_text.h"
#include "graph/text/shape_reader.h"

namespace hloom {
namespace {

// What follows an instruction's operands, before it is interned.
struct AttributeList {
  struct Written {
    std::string_view name;
    std::optional<AttributeId> id;
    size_t offset;  // Of the value.
    std::string_view value;
    size_t first_callee = 0;
    size_t callee_count = 0;
  };
  std::vector<Written> written;
  std::string spelling;  // Equal spellings give equal Attributes.
  std::vector<Computation*> callees;
  std::vector<Instruction*> control_predecessors;
  Annotations annotations;
  bool has_annotations = false;
};

// dynamic-slice-start is async-start around a dynamic-slice; likewise -update and -done.
struct OpcodeSpelling {
  Opcode opcode;
  std::optional<Opcode> wrapped;
};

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

class Reader {
 public:
  explicit Reader(Module& module) : module_(module), scanner_(module.source_text()) {}

  void ReadModule() {
    scanner_.Take("\xEF\xBB\xBF");
    module_.header = ReadHeader(scanner_);
    Computation* entry = nullptr;
    Computation* last = nullptr;
    do {
      const size_t offset = scanner_.Offset();
      const bool is_entry = scanner_.TakeKeyword("ENTRY");
      if (is_entry && entry != nullptr) Scanner::FailAt(offset, "a second ENTRY computation");
      last = &ReadComputation();
      if (is_entry) entry = last;
    } while (!scanner_.AtEnd());
    module_.set_entry(entry != nullptr ? *entry : *last);
    CompleteHeader();
  }

 private:
  struct Defined {
    Computation* computation;
    int call_depth;
  };

  void CompleteHeader() {
    ModuleHeader& header = module_.header;
    const Computation& entry = module_.entry();
    if (header.name.empty()) header.name = StrCat("module_", entry.name());
    if (header.result_shape) return;
    for (const Instruction* parameter : entry.parameters()) {
      header.parameter_shapes.push_back(parameter->shape());
    }
    header.result_shape = entry.root().shape();
  }

  Computation& ReadComputation() {
    const size_t offset = scanner_.Offset();
    const std::string_view name = scanner_.Name("a computation");
    if (name == "HloModule") {
      Scanner::FailAt(offset, "a second module starts here; a file holds one");
    }
    if (computations_.contains(name)) Scanner::FailAt(offset, "%", name, " is defined twice");
    // The signature only repeats what the parameters and the root say.
    if (scanner_.Peek() == '(') {
      scanner_.Group();
      scanner_.Expect("->");
      shapes_.Read(scanner_);
    }
    computation_ = &module_.AddComputation(name);
    instructions_.clear();
    call_depth_ = 0;
    scanner_.Expect('{');
    Instruction* last = nullptr;
    do {
      last = &ReadInstruction();
    } while (!scanner_.Take('}'));
    if (computation_->root_or_null() == nullptr) computation_->set_root(*last);
    const auto& parameters = computation_->parameters();
    if (const auto gap = std::ranges::find(parameters, nullptr); gap != parameters.end()) {
      Scanner::FailAt(offset, "%", name, " has no parameter ", gap - parameters.begin());
    }
    if (scanner_.Take(',')) {
      scanner_.Expect("execution_thread");
      scanner_.Expect('=');
      computation_->spelling.execution_thread = module_.Keep(scanner_.String());
    }
    if (call_depth_ > kMaxCallDepth) {
      Scanner::FailAt(offset, "calls nest deeper than ", kMaxCallDepth);
    }
    computations_.emplace(name, Defined{computation_, call_depth_});
    return *computation_;
  }

  Instruction& ReadInstruction() {
    const size_t offset = scanner_.Offset();
    const bool is_root = scanner_.TakeKeyword("ROOT");
    if (is_root && computation_->root_or_null() != nullptr) {
      Scanner::FailAt(offset, "a second ROOT in %", computation_->name());
    }
    InstructionSpec spec{.name = scanner_.Name("an instruction"),
                         .source_offset = static_cast<int>(offset)};
    scanner_.Expect('=');
    spec.shape = shapes_.Read(scanner_);
    const size_t opcode_offset = scanner_.Offset();
    const std::string_view opcode_text = scanner_.Name("an opcode");
    const auto [opcode, wrapped] = ReadOpcode(opcode_text);
    spec.opcode = opcode;
    ReadArguments(spec);
    const int arity = InfoOf(wrapped && opcode == Opcode::kAsyncStart ? *wrapped : opcode).arity;
    if (arity != kVariadic && arity != spec.operands.size()) {
      Scanner::FailAt(opcode_offset, opcode_text, " takes ", arity, " operand(s), not ",
                      spec.operands.size());
    }
    ReadAttributes(spec, opcode_text);
    if (wrapped && opcode == Opcode::kAsyncStart) WrapInAsyncComputation(spec, *wrapped);

    Instruction& instruction = computation_->Add(spec);
    if (!list_.control_predecessors.empty()) {
      computation_->SetControlPredecessors(instruction, list_.control_predecessors);
    }
    if (!instructions_.emplace(spec.name, &instruction).second) {
      Scanner::FailAt(offset, "%", spec.name, " is defined twice");
    }
    if (is_root) computation_->set_root(instruction);
    return instruction;
  }

  // Whatever stands between the parentheses.
  void ReadArguments(InstructionSpec& spec) {
    if (spec.opcode != Opcode::kParameter && spec.opcode != Opcode::kConstant) {
      operands_.clear();
      scanner_.List('(', ')', [&] { operands_.push_back(&ReadOperand()); });
      spec.operands = operands_;
      return;
    }
    scanner_.Expect('(');
    if (spec.opcode == Opcode::kConstant) {
      spec.literal = module_.Keep(ReadLiteral(scanner_, spec.shape));
    } else {
      const size_t offset = scanner_.Offset();
      const int64_t number = scanner_.Integer();
      const auto& taken = computation_->parameters();
      // Each parameter takes more than 8 bytes of text, which bounds the table.
      if (number < 0 || number > module_.source_text().size() / 8) {
        Scanner::FailAt(offset, "parameter number ", number, " is out of range");
      }
      if (number < taken.size() && taken[number] != nullptr) {
        Scanner::FailAt(offset, "parameter ", number, " is already %", taken[number]->name());
      }
      spec.parameter_number = static_cast<int>(number);
    }
    scanner_.Expect(')');
  }

  Instruction& ReadOperand() {
    const size_t offset = scanner_.Offset();
    const Shape claimed = ShapeReader::StartsShape(scanner_) ? shapes_.Read(scanner_) : Shape();
    const std::string_view name = scanner_.Name("an operand");
    const auto found = instructions_.find(name);
    if (found == instructions_.end()) {
      Scanner::FailAt(offset, "%", name, " is not defined above in %", computation_->name());
    }
    const Shape shape = found->second->shape();
    if (claimed && claimed.Plain() != shape.Plain() && shape.spec().dynamic_mask == 0) {
      Scanner::FailAt(offset, "%", name, " is ", shape.plain_text(), ", not ",
                      claimed.plain_text());
    }
    return *found->second;
  }

  void ReadCallee() {
    const size_t offset = scanner_.Offset();
    const std::string_view name = scanner_.Name("a computation's name");
    const auto found = computations_.find(name);
    if (found == computations_.end()) {
      Scanner::FailAt(offset, "the computation %", name, " is not defined above");
    }
    call_depth_ = std::max(call_depth_, found->second.call_depth + 1);
    list_.callees.push_back(found->second.computation);
  }

  std::string_view* AnnotationNamed(std::string_view name) {
    Annotations& annotations = list_.annotations;
    if (name == "metadata") return &annotations.metadata;
    if (name == "sharding") return &annotations.sharding;
    if (name == "frontend_attributes") return &annotations.frontend_attributes;
    return name == "backend_config" ? &annotations.backend_config : nullptr;
  }

  void ScanAttribute(bool is_known_opcode) {
    const size_t offset = scanner_.Offset();
    const std::string_view name = scanner_.Name("an attribute");
    scanner_.Expect('=');
    if (std::string_view* annotation = AnnotationNamed(name)) {
      if (!annotation->empty()) Scanner::FailAt(offset, name, " is given twice");
      *annotation = scanner_.Group();
      list_.has_annotations = true;
      return;
    }
    if (name == "control-predecessors") {
      scanner_.List('{', '}', [&] { list_.control_predecessors.push_back(&ReadOperand()); });
      return;
    }
    AttributeList::Written written{name, AttributeNamed(name), scanner_.Offset()};
    StrAppend(list_.spelling, ",", name, "=");
    if (written.id && NamesCallees(*written.id)) {
      written.first_callee = list_.callees.size();
      InfoOf(*written.id).kind == AttributeKind::kCallee
          ? ReadCallee()
          : scanner_.List('{', '}', [&] { ReadCallee(); });
      written.callee_count = list_.callees.size() - written.first_callee;
      StrAppend(list_.spelling, written.callee_count);
    } else {
      // An unknown op may give a known name another syntax.
      if (!is_known_opcode) written.id.reset();
      SkipAttributeValue(scanner_, written.id ? InfoOf(*written.id).kind : AttributeKind::kRaw);
      written.value = scanner_.Since(written.offset);
      list_.spelling += written.value;
      if (!written.id) ProtectNamesIn(written.value);
    }
    list_.written.push_back(written);
  }

  void ReadAttributes(InstructionSpec& spec, std::string_view opcode_text) {
    const bool is_known_opcode = spec.opcode != Opcode::kUnknown;
    list_.written.clear();
    list_.spelling = is_known_opcode ? "" : opcode_text;
    list_.callees.clear();
    list_.control_predecessors.clear();
    list_.annotations = {};
    list_.has_annotations = false;
    while (scanner_.Take(',')) ScanAttribute(is_known_opcode);
    if (list_.has_annotations) spec.annotations = module_.Keep(list_.annotations);
    if (list_.spelling.empty()) return;

    auto known = attributes_by_spelling_.find(list_.spelling);
    if (known == attributes_by_spelling_.end()) {
      Attributes attributes = ParseAttributes();
      if (!is_known_opcode) {
        attributes = attributes.With(attr::kUnknownOpcode, std::string(opcode_text));
      }
      known = attributes_by_spelling_.emplace(list_.spelling, attributes).first;
    }
    spec.attributes = known->second;
    if (list_.callees.size() > 1) PutCalleesInTableOrder();
    spec.callees = list_.callees;
  }

  Attributes ParseAttributes() const {
    Attributes::Contents contents;
    for (const AttributeList::Written& written : list_.written) {
      if (!written.id) {
        contents.unknown.emplace_back(written.name, written.value);
        continue;
      }
      if (std::ranges::count(contents.entries, *written.id, &Attributes::Entry::id) > 0) {
        Scanner::FailAt(written.offset, written.name, " is given twice");
      }
      if (NamesCallees(*written.id)) {
        contents.entries.push_back({*written.id, static_cast<int64_t>(written.callee_count)});
        continue;
      }
      Scanner value = scanner_;
      value.Seek(written.offset);
      contents.entries.push_back(
          {*written.id, ReadAttributeValue(value, InfoOf(*written.id).kind)});
      if (value.raw_offset() != written.offset + written.value.size()) {
        value.FailExpected(StrCat("the end of ", written.name));
      }
    }
    return Attributes(std::move(contents));
  }

  void PutCalleesInTableOrder() {
    std::ranges::sort(list_.written, {}, &AttributeList::Written::id);
    std::vector<Computation*> ordered;
    for (const AttributeList::Written& written : list_.written) {
      const auto first = list_.callees.begin() + static_cast<ptrdiff_t>(written.first_callee);
      std::copy_n(first, written.callee_count, std::back_inserter(ordered));
    }
    list_.callees = std::move(ordered);
  }

  // Text that we do not understand may refer to anything that it spells.
  void ProtectNamesIn(std::string_view value) {
    for (size_t start = 0, stop = 0; start < value.size(); start = stop + 1) {
      for (stop = start; stop < value.size() && Scanner::IsNamePart(value[stop]);) ++stop;
      const std::string_view name = value.substr(start, stop - start);
      if (const auto found = computations_.find(name); found != computations_.end()) {
        found->second.computation->spelling.is_named_by_unknown = true;
      }
      if (const auto found = instructions_.find(name); found != instructions_.end()) {
        found->second->MarkNamedByUnknown();
      }
    }
  }

  // Moves the operation and its attributes into a computation of its own, as XLA does.
  void WrapInAsyncComputation(InstructionSpec& start, Opcode wrapped) {
    if (start.shape.elements().size() < 2 || wrapped == Opcode::kConstant ||
        wrapped == Opcode::kParameter) {
      Scanner::FailAt(start.source_offset, "an async start wraps an operation, and its shape is ",
                      "((operands), result, context)");
    }
    const auto name = [&](const auto&... suffix) {
      return module_.Keep(StrCat(start.name, suffix...));
    };
    Computation& inner = module_.AddComputation(name("_computation"));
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
    root.attributes = start.attributes.Without(attr::kAsyncExecutionThread);
    root.annotations = nullptr;
    root.name = name("_wrapped");
    inner.set_root(inner.Add(root));

    const std::string* thread = start.attributes.Find(attr::kAsyncExecutionThread);
    start.attributes = {attr::kCalls, 1};
    if (thread) start.attributes = start.attributes.With(attr::kAsyncExecutionThread, *thread);
    list_.callees = {&inner};
    start.callees = list_.callees;
  }

  Module& module_;
  Scanner scanner_;
  ShapeReader shapes_;
  absl::flat_hash_map<std::string, Attributes> attributes_by_spelling_;
  absl::flat_hash_map<std::string_view, Defined> computations_;

  // Of the computation being read.
  Computation* computation_ = nullptr;
  absl::flat_hash_map<std::string_view, Instruction*> instructions_;
  int call_depth_ = 0;

  // Of the instruction being read; members so that their memory is reused.
  std::vector<Instruction*> operands_;
  AttributeList list_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> ReadHloText(std::string text, std::string path) {
  if (text.size() > kMaxInputBytes) {
    return BadInput(path, ": error: larger than the limit of ", kMaxInputBytes, " bytes");
  }
  auto module = std::make_unique<Module>(std::move(path), std::move(text));
  try {
    Reader(*module).ReadModule();
  } catch (const SyntaxError& error) {
    const TextPlace place = PlaceInText(module->source_text(), error.offset);
    return BadInput(module->path(), ":", place.line, ":", place.column, ": error: ", error.cause,
                    "\n", Excerpt(place));
  }
  return module;
}

}  // namespace hloom
