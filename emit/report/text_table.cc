#include "emit/report/text_table.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "emit/report/printable.h"
#include "graph/check.h"
#include "graph/strings.h"

namespace hloom {
namespace {

size_t CharacterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string TextStyle::Paint(Ink ink, std::string_view text) const {
  constexpr std::array kCodes = {0, 1, 2, 31, 32, 33, 34};
  if (!colour || ink == Ink::kPlain || text.empty()) return std::string(text);
  return StrCat("\033[", kCodes[static_cast<int>(ink)], "m", text, "\033[0m");
}

void TextTable::AddHeading(const std::vector<std::string>& titles) {
  std::vector<Cell> row;
  for (const std::string& title : titles) row.push_back({title, Ink::kFaint});
  Add(std::move(row));
}

void TextTable::Add(std::vector<Cell> row) {
  HLOOM_CHECK(row.size() <= alignment_.size());
  for (Cell& cell : row) cell.text = Printable(cell.text);
  rows_.push_back(std::move(row));
}

std::string TextTable::Text(TextStyle style) const {
  std::vector<size_t> widths(alignment_.size());
  for (const std::vector<Cell>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], CharacterCount(row[i].text));
    }
  }
  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CharacterCount(row[i].text), ' ');
      const bool keeps_left = alignment_[i] == 'l';
      StrAppend(line, "  ", keeps_left ? "" : padding, style.Paint(row[i].ink, row[i].text),
                keeps_left ? padding : "");
    }
    StrAppend(text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace hloom
