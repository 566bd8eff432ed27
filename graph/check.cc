#include "graph/check.h"

#include "absl/strings/str_cat.h"

namespace hloom {

void FailCheck(const char* file, int line, const char* condition) {
  throw InternalError(absl::StrCat("internal error: ", file, ":", line, ": expected ", condition));
}

}  // namespace hloom
