// The flags that shape a picture, and Graphviz.
#pragma once

#include <string>

#include "cli/command.h"
#include "emit/dot/picture.h"

namespace hloom {

void AddPictureFlags(Command& command, PictureOptions& options);

// Runs `dot -Tformat`. An error holds only the cause.
absl::StatusOr<std::string> RunGraphviz(const std::string& dot_text, const std::string& format);

// The bytes of the picture file `path`: rendered or as dot text, by its extension.
absl::StatusOr<std::string> PictureFile(const std::string& dot_text, const std::string& path);

}  // namespace hloom
