// What the passes tell the user about a run.
#pragma once

#include <cstdint>
#include <string>

namespace hloom {

struct Remark {
  std::string pass;
  bool applied = false;  // Otherwise missed, and the message gives the reason.
  std::string instruction;
  std::string source;  // The user's file:line, or empty.
  std::string message;
};

struct PassRecord {
  std::string name;
  bool changed = false;
  int64_t instructions_after = 0;
  double seconds = 0;  // Varies from run to run, so it stays out of every output file.
};

}  // namespace hloom
