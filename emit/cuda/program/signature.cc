#include "emit/cuda/program/signature.h"

namespace hloom::cuda {

Signature::Signature(const Module& module) {
  const ModuleHeader& header = module.header;
  std::vector<int> first_arguments;
  for (const Instruction* parameter : module.entry().parameters()) {
    first_arguments.push_back(static_cast<int>(arguments.size()));
    for (Shape leaf : header.parameter_shapes[parameter->parameter_number()].leaves()) {
      arguments.push_back({leaf, parameter->name()});
    }
  }
  for (Shape leaf : header.result_shape.leaves()) results.push_back({leaf});
  for (const auto& [output, parameter, must_alias] : header.aliases) {
    SignatureArray& result = results[header.result_shape.LeafAt(output)];
    result.alias = first_arguments[parameter.number] +
                   header.parameter_shapes[parameter.number].LeafAt(parameter.index);
    result.must_alias = must_alias;
  }
}

}  // namespace hloom::cuda
