// Aligned columns and colour for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hloom {

enum class Ink : uint8_t { kPlain, kBold, kFaint, kRed, kGreen, kYellow, kBlue };

struct TextStyle {
  bool colour = false;
  std::string Paint(Ink ink, std::string_view text) const;
};

class TextTable {
 public:
  struct Cell {
    std::string text;
    Ink ink = Ink::kPlain;
  };

  using Row = std::vector<Cell>;

  // One letter a column: l or r, for the side that it keeps to, or n for names from the module,
  // which a terminal shortens.
  explicit TextTable(std::string_view kinds, std::vector<std::string> titles = {})
      : kinds_(kinds), titles_(std::move(titles)) {}
  // It may have fewer cells than there are columns.
  void Add(Row row);

  char kind(int column) const { return kinds_[column]; }
  const std::vector<std::string>& titles() const { return titles_; }
  const std::vector<Row>& rows() const { return rows_; }
  // Those with text in some row; the others are not shown.
  std::vector<int> UsedColumns() const;

  // Every line is indented by two spaces.
  std::string Text(TextStyle style) const;

 private:
  std::string kinds_;
  std::vector<std::string> titles_;
  std::vector<Row> rows_;
};

}  // namespace hloom
