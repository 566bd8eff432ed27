#include "passes/memory/shard_bytes.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "graph/strings.h"

namespace hloom {
namespace {

// The insides of each leaf's braces, without their metadata.
std::vector<std::string_view> LeafShardings(std::string_view text) {
  std::vector<std::string_view> leaves;
  for (size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{', open)) {
    open = text.find_first_not_of("{ ", open);
    if (open == std::string_view::npos) break;
    size_t end = open;
    bool is_quoted = false;
    for (int depth = 1; end < text.size() && depth > 0; ++end) {
      if (is_quoted && text[end] == '\\') {
        ++end;
      } else if (text[end] == '"') {
        is_quoted = !is_quoted;
      } else if (!is_quoted) {
        depth += text[end] == '{' ? 1 : text[end] == '}' ? -1 : 0;
      }
    }
    const std::string_view leaf = text.substr(open, end - open);
    leaves.push_back(leaf.substr(0, leaf.find("metadata=")));
    open = end;
  }
  return leaves;
}

std::optional<int64_t> ShardBytes(std::string_view sharding, Shape shape) {
  if (!shape.IsArray()) return std::nullopt;
  if (sharding.starts_with("replicated") || sharding.starts_with("manual")) return shape.bytes();
  constexpr std::string_view kTiling = "devices=[";
  if (!sharding.starts_with(kTiling)) return std::nullopt;
  const std::vector<std::string> tiles = absl::StrSplit(
      ToAbsl(sharding.substr(kTiling.size(), sharding.find(']') - kTiling.size())), ',');
  if (tiles.size() < shape.rank()) return std::nullopt;
  ArraySpec shard = shape.spec();
  for (int d = 0; d < shape.rank(); ++d) {
    int64_t count = 0;
    if (!absl::SimpleAtoi(tiles[d], &count) || count < 1 || count > INT32_MAX) return std::nullopt;
    shard.dimensions[d] = (shard.dimensions[d] + count - 1) / count;
  }
  return Shape::Array(shard).bytes();
}

}  // namespace

std::vector<std::optional<int64_t>> ShardBytesOf(const Instruction& instruction) {
  const std::vector<std::string_view> shardings = LeafShardings(instruction.annotations().sharding);
  const Shape shape = instruction.shape();
  std::vector<std::optional<int64_t>> bytes(shape.leaf_count());
  if (shardings.size() != 1 && shardings.size() != bytes.size()) return bytes;
  for (int leaf = 0; leaf < bytes.size(); ++leaf) {
    bytes[leaf] = ShardBytes(shardings[shardings.size() == 1 ? 0 : leaf], shape.leaf(leaf));
  }
  return bytes;
}

}  // namespace hloom
