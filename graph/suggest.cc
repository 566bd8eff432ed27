#include "graph/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "graph/strings.h"

namespace hloom {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view typed, std::span<const std::string> choices) {
  std::string suggestion;
  size_t best = std::max<size_t>(2, typed.size() / 3) + 1;
  for (const std::string& choice : choices) {
    const bool is_part = typed.size() > 3 && choice.find(typed) != std::string::npos;
    const size_t distance = std::min(EditDistance(typed, choice), is_part ? 2 : best);
    if (distance >= best) continue;
    best = distance;
    suggestion = StrCat("; did you mean '", choice, "'?");
  }
  return suggestion;
}

}  // namespace hloom
