// manifest.json: the signature, the kernels and the memory plan, for people and for tools.
#pragma once

#include "emit/cuda/program/host_program.h"

namespace hloom::cuda {

std::string Manifest(const PlannedModule& planned, const ProgramResources& resources);

}  // namespace hloom::cuda
