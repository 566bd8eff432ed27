// What a node says about the steps that it stands for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "emit/dot/flow.h"

namespace hloom {

// Plain text, from the module and so not yet safe to print.
struct Caption {
  std::string title;
  std::vector<std::string> lines;
  std::string tooltip;
};

Caption StepCaption(const FlowStep& step);
Caption FoldCaption(std::string title, std::span<const FlowStep* const> steps);

}  // namespace hloom
