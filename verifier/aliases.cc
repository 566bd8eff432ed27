#include "verifier/aliases.h"

#include <optional>

#include "absl/container/flat_hash_set.h"

namespace hloom {
namespace {

constexpr std::string_view kAliases = "input_output_alias";
constexpr std::string_view kDonors = "buffer_donor";

class AliasChecker {
 public:
  AliasChecker(const ModuleHeader& header, Findings& findings)
      : header_(header), findings_(findings), is_aliased_(header.result_shape.leaf_count()) {}

  void CheckAlias(const InputOutputAlias& alias, bool compare_sizes) {
    const std::optional<Shape> from = Take(alias.parameter, kAliases);
    const int leaf = header_.result_shape.LeafAt(alias.output);
    if (leaf < 0 || !header_.result_shape.leaf(leaf).IsArray()) {
      findings_.AddToHeader(Rule::kAliasIndex, kAliases,
                            {"the result ", header_.result_shape, " has no array ", alias.output});
      return;
    }
    if (is_aliased_[leaf]) {
      findings_.AddToHeader(Rule::kAliasTwice, kAliases,
                            {"output ", alias.output, " has two aliases"});
    }
    is_aliased_[leaf] = true;
    if (!from) return;
    const Shape to = header_.result_shape.leaf(leaf);
    const auto report = [&](Rule rule, std::string_view difference) {
      findings_.AddToHeader(
          rule, kAliases,
          {"output ", alias.output, " (", to.text(), ") and parameter ", alias.parameter.number,
           " (", from->text(), ") differ in ", difference});
    };
    if (compare_sizes && from->bytes() != to.bytes()) report(Rule::kAliasSize, "size");
    if (from->memory_space() != to.memory_space()) report(Rule::kAliasSpace, "memory space");
  }

  // A parameter leaf can be given up once, as a donor or in an alias.
  std::optional<Shape> Take(const ParameterLeaf& parameter, std::string_view attribute) {
    const auto& [number, index] = parameter;
    const bool exists = number >= 0 && number < header_.parameter_shapes.size();
    const int leaf = exists ? header_.parameter_shapes[number].LeafAt(index) : -1;
    if (leaf < 0 || !header_.parameter_shapes[number].leaf(leaf).IsArray()) {
      findings_.AddToHeader(Rule::kAliasIndex, attribute,
                            {"there is no array ", index, " in a parameter ", number});
      return std::nullopt;
    }
    if (!taken_.emplace(number, leaf).second) {
      findings_.AddToHeader(Rule::kAliasTwice, attribute,
                            {"parameter ", number, " ", index, " is aliased or donated twice"});
    }
    return header_.parameter_shapes[number].leaf(leaf);
  }

 private:
  const ModuleHeader& header_;
  Findings& findings_;
  std::vector<bool> is_aliased_;
  absl::flat_hash_set<std::pair<int64_t, int>> taken_;
};

}  // namespace

void CheckAliases(const ModuleHeader& header, bool shapes_are_local, Findings& findings) {
  AliasChecker checker(header, findings);
  for (const InputOutputAlias& alias : header.aliases) checker.CheckAlias(alias, shapes_are_local);
  for (const ParameterLeaf& donor : header.donors) checker.Take(donor, kDonors);
}

}  // namespace hloom
