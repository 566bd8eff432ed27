// Bundles give the interpreter's results.
#include <gmock/gmock.h>

#include "absl/strings/str_split.h"
#include "graph/builder.h"
#include "graph/strings.h"
#include "passes/pipeline.h"
#include "tests/bundle/test_bundle.h"
#include "tests/support/case_files.h"
#include "tests/support/modules.h"
#include "tests/support/random_module.h"

namespace hloom {

void PrintTo(const CaseFile& file, std::ostream* out) { *out << file.name; }

namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string CaseName(const ::testing::TestParamInfo<CaseFile>& info) {
  return info.param.name.substr(0, info.param.name.find('.'));
}

// Finished modules, emitted as they are written. Comments say what else must hold:
//   // has: TEXT   // lacks: TEXT   of the generated source
//   // stat: NAME VALUE             of the run
class WrittenModule : public ::testing::TestWithParam<CaseFile> {};

TEST_P(WrittenModule, RunsAsInterpreted) {
  const std::unique_ptr<Module> module = ModuleOfUnusedValues(GetParam().text);
  const TestBundle bundle(*module);
  bundle.Build();
  ASSERT_EQ(bundle.Difference(*module), std::nullopt);
  const std::string source = bundle.kernels() + bundle.program();
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(GetParam().text, '\n'))) {
    const auto after = [&](const std::string& mark) {
      const size_t at = line.find(mark);
      std::string text = at == std::string::npos ? "" : line.substr(at + mark.size());
      std::erase(text, '"');
      return text;
    };
    if (const std::string text = after("// has: "); !text.empty()) {
      EXPECT_NE(source.find(text), std::string::npos) << line;
    } else if (const std::string text = after("// lacks: "); !text.empty()) {
      EXPECT_EQ(source.find(text), std::string::npos) << line;
    } else if (const std::string stat = after("// stat: "); !stat.empty()) {
      const size_t space = stat.find(' ');
      EXPECT_EQ(bundle.Stat(stat.substr(0, space)), std::stoll(stat.substr(space))) << line;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, WrittenModule,
                         ::testing::ValuesIn(CaseFilesIn("tests/bundle/kernels")), CaseName);
INSTANTIATE_TEST_SUITE_P(Programs, WrittenModule,
                         ::testing::ValuesIn(CaseFilesIn("tests/bundle/programs")), CaseName);

}  // namespace
}  // namespace hloom
