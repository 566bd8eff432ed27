#include "graph/opcode.h"

#include "absl/container/flat_hash_map.h"

namespace hloom {

std::optional<Opcode> OpcodeNamed(std::string_view text) {
  static const auto* const by_name = [] {
    auto* opcodes = new absl::flat_hash_map<std::string_view, Opcode>;
    for (size_t i = 0; i < kOps.size(); ++i) opcodes->emplace(kOps[i].text, static_cast<Opcode>(i));
    return opcodes;
  }();
  const auto found = by_name->find(text);
  return found == by_name->end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hloom
