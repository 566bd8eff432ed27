#include "tests/support/modules.h"

#include <stdexcept>

#include "graph/strings.h"
#include "graph/text/reader.h"

namespace hloom {

std::unique_ptr<Module> ModuleFrom(std::string text) {
  auto module = ReadHloText(std::move(text), "test.hlo");
  if (!module.ok()) throw std::runtime_error(std::string(module.status().message()));
  return *std::move(module);
}

Instruction& Named(const Module& module, std::string_view name) {
  for (const Computation* computation : module.computations()) {
    for (Instruction& instruction : computation->instructions()) {
      if (instruction.name() == name) return instruction;
    }
  }
  throw std::runtime_error(StrCat("no instruction is named ", name));
}

}  // namespace hloom
