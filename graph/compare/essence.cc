#include "graph/compare/essence.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "graph/text/attribute_text.h"

namespace hloom {
namespace {

// FNV-1a. Abseil's hashes differ from run to run, and would reorder golden files.
class Hasher {
 public:
  Hasher& Add(std::string_view bytes) {
    for (const unsigned char byte : bytes) Mix(byte);
    return Add(bytes.size());
  }
  Hasher& Add(uint64_t number) {
    for (int shift = 0; shift < 64; shift += 8) Mix(number >> shift);
    return *this;
  }
  uint64_t value() const { return state_; }

 private:
  void Mix(uint8_t byte) { state_ = (state_ ^ byte) * 0x100000001b3; }

  uint64_t state_ = 0xcbf29ce484222325;
};

bool IsIncidental(const Instruction& instruction, const Attributes::Entry& entry) {
  switch (entry.id) {
    case AttributeId::kStatistics:
    case AttributeId::kOrigin:
      return true;
    case AttributeId::kLhsBatchDims:
    case AttributeId::kRhsBatchDims:
    case AttributeId::kOperandBatchingDims:
    case AttributeId::kInputBatchingDims:
    case AttributeId::kStartIndicesBatchingDims:
    case AttributeId::kScatterIndicesBatchingDims:
      return std::get<IntList>(entry.value).empty();
    case AttributeId::kFeatureGroupCount:
    case AttributeId::kBatchGroupCount:
      return std::get<int64_t>(entry.value) == 1;
    default:
      // The flags of topk are the only ones that default to true.
      return entry.value == AttributeValue(false) && !instruction.Is(Opcode::kTopK);
  }
}

uint64_t HashOf(Attributes attributes) {
  std::string text;
  for (const auto& [id, value] : attributes.entries()) {
    StrAppend(text, ",", InfoOf(id).text, "=");
    if (!NamesCallees(id)) AppendAttributeValue(text, InfoOf(id).kind, value);
  }
  for (const auto& [name, value] : attributes.unknown()) StrAppend(text, ",", name, "=", value);
  return Hasher().Add(text).value();
}

void AddLiteral(Hasher& hasher, const Literal& literal) {
  hasher.Add(literal.bytes);
  for (const Literal& element : literal.elements) AddLiteral(hasher, element);
}

bool SameAsWritten(const Literal& a, const Literal& b) {
  return a.bytes == b.bytes && std::ranges::equal(a.elements, b.elements, SameAsWritten);
}

uint64_t OperationHash(const Instruction& instruction,
                       absl::flat_hash_map<Attributes, uint64_t>& attribute_hashes) {
  const auto [attributes, is_new] = attribute_hashes.try_emplace(EssentialAttributes(instruction));
  if (is_new) attributes->second = HashOf(attributes->first);
  Hasher hasher;
  hasher.Add(instruction.opcode_text()).Add(instruction.shape().text()).Add(attributes->second);
  hasher.Add(instruction.parameter_number()).Add(EssentialSharding(instruction));
  hasher.Add(instruction.annotations().frontend_attributes);
  hasher.Add(instruction.annotations().backend_config);
  if (instruction.Is(Opcode::kConstant)) AddLiteral(hasher, instruction.literal());
  return hasher.value();
}

}  // namespace

Attributes EssentialAttributes(const Instruction& instruction) {
  Attributes attributes = instruction.attributes();
  const auto is_incidental = [&](const auto& entry) { return IsIncidental(instruction, entry); };
  if (std::ranges::any_of(attributes.entries(), is_incidental)) {
    Attributes::Contents kept{attributes.entries(), attributes.unknown()};
    std::erase_if(kept.entries, is_incidental);
    attributes = Attributes(std::move(kept));
  }
  const bool has_channel = instruction.HasTrait(kCollective) && instruction.Has(attr::kChannelId);
  return has_channel ? attributes.With(attr::kChannelId, 1) : attributes;
}

std::string EssentialSharding(const Instruction& instruction) {
  constexpr std::string_view kMetadata = " metadata=";
  std::string_view rest = instruction.annotations().sharding;
  std::string kept;
  for (size_t at = 0; (at = rest.find(kMetadata)) != std::string_view::npos;) {
    kept += rest.substr(0, at);
    Scanner scanner(rest.substr(at + kMetadata.size()));
    if (scanner.Peek() == '{') scanner.Group();  // The reader has seen that it is balanced.
    rest = scanner.Rest();
  }
  return kept.append(rest);
}

ModuleHeader EssentialHeader(const ModuleHeader& header) {
  ModuleHeader essence = header;
  essence.name = "module";
  essence.is_scheduled = false;
  essence.stack_frames = {};
  essence.proto_remainder.clear();
  std::ranges::sort(essence.aliases);
  std::ranges::sort(essence.donors);
  std::ranges::sort(essence.other);
  return essence;
}

bool SameOperation(const Instruction& a, const Instruction& b) {
  return a.opcode() == b.opcode() && a.shape() == b.shape() &&
         a.parameter_number() == b.parameter_number() &&
         EssentialAttributes(a) == EssentialAttributes(b) &&
         EssentialSharding(a) == EssentialSharding(b) &&
         a.annotations().frontend_attributes == b.annotations().frontend_attributes &&
         a.annotations().backend_config == b.annotations().backend_config &&
         (!a.Is(Opcode::kConstant) || SameAsWritten(a.literal(), b.literal()));
}

Fingerprints::Fingerprints(const Module& module) : pairs_(module) {
  absl::flat_hash_map<Attributes, uint64_t> attribute_hashes;
  ComputationMap<uint64_t> computation_hashes(module);
  for (const Computation* computation : module.CalleesFirst()) {
    InstructionMap<Pair>& pairs = pairs_[*computation] = InstructionMap<Pair>(*computation);
    uint64_t unordered_sum = 0;
    for (const Instruction& instruction : computation->instructions()) {
      const uint64_t operation = OperationHash(instruction, attribute_hashes);
      Hasher value;
      value.Add(operation);
      for (const Instruction& operand : instruction.operands()) value.Add(pairs[operand].value);
      for (const Computation* callee : instruction.callees())
        value.Add(computation_hashes[*callee]);
      uint64_t control_sum = 0;
      for (const Instruction* before : instruction.control_predecessors()) {
        control_sum += pairs[*before].value;
      }
      pairs[instruction] = {operation, value.Add(control_sum).value()};
      unordered_sum += value.value();
    }
    computation_hashes[*computation] =
        Hasher().Add(unordered_sum).Add(pairs[computation->root()].value).value();
  }
}

std::vector<Instruction*> CanonicalOrder(const Computation& computation,
                                         const Fingerprints& fingerprints) {
  const auto by_value = [&](const Instruction* one) { return fingerprints.OfValue(*one); };
  std::vector<Instruction*> starts;
  for (Instruction& instruction : computation.instructions()) {
    const bool is_needed = instruction.HasUses() || instruction.HasControlSuccessors();
    if (!is_needed && !instruction.IsRoot()) starts.push_back(&instruction);
  }
  std::ranges::stable_sort(starts, {}, by_value);
  starts.insert(starts.begin(), computation.parameters().begin(), computation.parameters().end());
  starts.push_back(&computation.root());

  enum State : uint8_t { kUnseen, kOpen, kPlaced };
  InstructionMap<State> states(computation, kUnseen);
  std::vector<Instruction*> order;
  std::vector<Instruction*> stack(starts.rbegin(), starts.rend());
  while (!stack.empty()) {
    Instruction& top = *stack.back();
    if (states[top] != kUnseen) {
      if (std::exchange(states[top], kPlaced) == kOpen) order.push_back(&top);
      stack.pop_back();
      continue;
    }
    states[top] = kOpen;
    std::vector<Instruction*> needed(top.control_predecessors().begin(),
                                     top.control_predecessors().end());
    std::ranges::stable_sort(needed, {}, by_value);
    stack.insert(stack.end(), needed.rbegin(), needed.rend());
    for (int i = top.operand_count() - 1; i >= 0; --i) stack.push_back(&top.operand(i));
  }
  return order;
}

}  // namespace hloom
