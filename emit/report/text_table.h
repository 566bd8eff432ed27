// Aligned columns and colour for a terminal.
#pragma once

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

  // One letter a column: l or r, for the side that it keeps to.
  explicit TextTable(std::string_view alignment) : alignment_(alignment) {}
  void AddHeading(const std::vector<std::string>& titles);
  void Add(std::vector<Cell> row);
  // Every line is indented by two spaces.
  std::string Text(TextStyle style) const;

 private:
  std::string alignment_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace hloom
