// Modules for tests.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "graph/module.h"

namespace hloom {

// Both throw, which fails the test, if they cannot deliver.
std::unique_ptr<Module> ModuleFrom(std::string text);
Instruction& Named(const Module& module, std::string_view name);

}  // namespace hloom
