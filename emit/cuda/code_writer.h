// Indented lines of C++.
#pragma once

#include <string>
#include <string_view>

#include "emit/cuda/spelling.h"
#include "graph/strings.h"

namespace hloom::cuda {

class CodeWriter {
 public:
  template <typename... Pieces>
  void Line(const Pieces&... pieces) {
    if (sizeof...(pieces) > 0) text_.append(indent_, ' ');
    StrAppend(text_, pieces..., "\n");
  }

  template <typename... Pieces>
  void Open(const Pieces&... pieces) {
    Line(pieces..., " {");
    indent_ += kIndent;
  }

  void Close(std::string_view after = "") {
    indent_ -= kIndent;
    Line("}", after);
  }

  // `text` may be the user's.
  void Comment(std::string_view text) { Line("// ", CommentText(text)); }

  std::string Take() && { return std::move(text_); }

 private:
  static constexpr int kIndent = 2;

  std::string text_;
  int indent_ = 0;
};

}  // namespace hloom::cuda
