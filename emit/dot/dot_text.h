// Writes what is in view in Graphviz's language: shapes, colours, labels and the legend.
#pragma once

#include <string>

#include "emit/dot/outline.h"

namespace hloom {

struct Drawing {
  std::string title;
  std::string subtitle;
  int highlighted_step = -1;
};

std::string DotText(const Flow& flow, const Outline& outline, const Drawing& drawing);

}  // namespace hloom
