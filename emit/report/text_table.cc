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

void TextTable::Add(Row row) {
  HLOOM_CHECK(row.size() <= kinds_.size());
  row.resize(kinds_.size());
  rows_.push_back(std::move(row));
}

std::vector<int> TextTable::UsedColumns() const {
  std::vector<int> columns;
  for (int i = 0; i < kinds_.size(); ++i) {
    const auto has_text = [i](const Row& row) { return !row[i].text.empty(); };
    if (std::ranges::any_of(rows_, has_text)) columns.push_back(i);
  }
  return columns;
}

std::string TextTable::Text(TextStyle style) const {
  constexpr size_t kNameWidth = 64;
  const std::vector<int> columns = UsedColumns();
  std::vector<Row> rows = rows_;
  if (!titles_.empty() && !rows.empty()) {
    Row& heading = *rows.emplace(rows.begin());
    for (const std::string& title : titles_) heading.push_back({title, Ink::kFaint});
    heading.resize(kinds_.size());
  }
  std::vector<size_t> widths(kinds_.size());
  for (Row& row : rows) {
    for (const int i : columns) {
      row[i].text = Shortened(row[i].text, kinds_[i] == 'n' ? kNameWidth : SIZE_MAX);
      widths[i] = std::max(widths[i], CharacterCount(row[i].text));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (const int i : columns) {
      const std::string padding(widths[i] - CharacterCount(row[i].text), ' ');
      const bool keeps_left = kinds_[i] != 'r';
      StrAppend(line, "  ", keeps_left ? "" : padding, style.Paint(row[i].ink, row[i].text),
                keeps_left ? padding : "");
    }
    StrAppend(text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace hloom
