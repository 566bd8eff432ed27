#include "verifier/structure.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "verifier/shapes/op_check.h"

namespace hloom {
namespace {

using enum Opcode;

// Those that XLA's reader insists on. A conditional has two spellings, and is checked apart.
std::vector<AttributeId> RequiredAttributes(Opcode opcode) {
  using Id = AttributeId;
  switch (opcode) {
    case kAllGather:
    case kAllGatherStart:
    case kConcatenate:
    case kGetDimensionSize:
    case kReverse:
    case kSetDimensionSize:
    case kTranspose:
      return {Id::kDimensions};
    case kAllReduce:
    case kAllReduceStart:
    case kCall:
    case kMap:
    case kReduceWindow:
    case kScan:
      return {Id::kToApply};
    case Opcode::kAsyncStart:
      return {Id::kCalls};
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return {Id::kEpsilon, Id::kFeatureIndex};
    case kCollectivePermute:
    case kCollectivePermuteStart:
      return {Id::kSourceTargetPairs};
    case kCompare:
      return {Id::kDirection};
    case kConvolution:
      return {Id::kDimLabels};
    case kCustomCall:
      return {Id::kCustomCallTarget};
    case kDynamicSlice:
      return {Id::kDynamicSliceSizes};
    case kFft:
      return {Id::kFftType, Id::kFftLength};
    case kFusion:
      return {Id::kFusionKind, Id::kCalls};
    case kGather:
      return {Id::kOffsetDims, Id::kCollapsedSliceDims, Id::kStartIndexMap, Id::kIndexVectorDim,
              Id::kSliceSizes};
    case kGetTupleElement:
      return {Id::kIndex};
    case kIota:
      return {Id::kIotaDimension};
    case kReduce:
    case kReduceScatter:
    case kSort:
      return {Id::kDimensions, Id::kToApply};
    case kReducePrecision:
      return {Id::kExponentBits, Id::kMantissaBits};
    case kRng:
      return {Id::kDistribution};
    case kRngBitGenerator:
      return {Id::kAlgorithm};
    case kScatter:
      return {Id::kUpdateWindowDims, Id::kInsertedWindowDims, Id::kScatterDimsToOperandDims,
              Id::kIndexVectorDim, Id::kToApply};
    case kSelectAndScatter:
      return {Id::kSelect, Id::kScatter};
    case kSlice:
      return {Id::kSlice};
    case kTopK:
      return {Id::kK};
    case kWhile:
      return {Id::kCondition, Id::kBody};
    default:
      return {};
  }
}

const std::vector<AttributeId>& RequiredAttributesOf(const Instruction& instruction) {
  static const auto by_opcode = [] {
    std::array<std::vector<AttributeId>, kOps.size()> table;
    for (size_t i = 0; i < table.size(); ++i) table[i] = RequiredAttributes(static_cast<Opcode>(i));
    return table;
  }();
  return by_opcode[static_cast<int>(instruction.opcode())];
}

bool HasRightCallees(const Instruction& instruction) {
  int64_t named = 0;
  for (const Attributes::Entry& entry : instruction.attributes().entries()) {
    if (NamesCallees(entry.id)) named += std::get<int64_t>(entry.value);
  }
  if (named != instruction.callees().size()) return false;
  switch (instruction.opcode()) {
    case kConditional:
      return instruction.Has(attr::kBranchComputations)
                 ? named > 0 && named == instruction.Get(attr::kBranchComputations)
                 : named == 2 && instruction.Has(attr::kTrueComputation) &&
                       instruction.Has(attr::kFalseComputation);
    case kAsyncUpdate:
    case Opcode::kAsyncDone:  // Older text repeats the start's callee.
      return named == instruction.Get(attr::kCalls);
    case kCustomCall:
    case kUnknown:
      return true;
    default:
      return named == std::ranges::count_if(RequiredAttributesOf(instruction), NamesCallees);
  }
}

// The opcode that ends what `opcode` starts or continues, or kUnknown.
Opcode DoneOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAsyncStart:
    case kAsyncUpdate:
      return Opcode::kAsyncDone;
    case kCopyStart:
      return kCopyDone;
    case kAllGatherStart:
      return kAllGatherDone;
    case kAllReduceStart:
      return kAllReduceDone;
    case kCollectivePermuteStart:
      return kCollectivePermuteDone;
    default:
      return kUnknown;
  }
}

class StructureChecker {
 public:
  StructureChecker(const Module& module, Findings& findings)
      : module_(module), findings_(findings), callers_(module), is_listed_(module) {}

  void Run() {
    for (const Computation* computation : module_.computations()) {
      is_listed_[*computation] = true;
      if (!names_.insert(computation->name()).second) {
        findings_.Add(Rule::kDuplicateName, computation->root(),
                      {"two computations are named ", *computation});
      }
    }
    for (const Computation* computation : module_.computations()) CheckComputation(*computation);
    for (const Instruction* wrapper : wrappers_) CheckWrapped(*wrapper);
    CheckEntrySignature();
  }

 private:
  void CheckComputation(const Computation& computation) {
    is_defined_.assign(computation.id_limit(), false);
    names_.clear();
    names_.reserve(computation.instruction_count());
    for (const Instruction& instruction : computation.instructions()) {
      for (const Instruction& operand : instruction.operands()) CheckEdge(operand, instruction);
      for (const Instruction* before : instruction.control_predecessors()) {
        CheckEdge(*before, instruction);
      }
      is_defined_[instruction.id()] = true;
      if (!names_.insert(instruction.name()).second) {
        findings_.Add(Rule::kDuplicateName, instruction, {instruction, " is defined twice"});
      }
      NoteCallees(instruction);
      CheckAsyncPair(instruction);
    }
    const Instruction& root = computation.root();
    if (&root.parent() != &computation || !is_defined_[root.id()]) {
      findings_.Add(Rule::kOrder, root, {"the root of ", computation, " is not in it"});
    }
  }

  void CheckEdge(const Instruction& from, const Instruction& to) {
    if (&from.parent() == &to.parent() && is_defined_[from.id()]) return;
    findings_.Add(Rule::kOrder, to, {to, " depends on ", from, ", which is not defined above it"});
  }

  void NoteCallees(const Instruction& caller) {
    if (caller.Is(kAsyncUpdate) || caller.Is(Opcode::kAsyncDone)) return;
    for (const Computation* callee : caller.callees()) {
      ++callers_[*callee];
      if (callee->IsEntry() || !is_listed_[*callee]) {
        findings_.Add(Rule::kCallees, caller,
                      {caller, " calls ", *callee,
                       callee->IsEntry() ? ", the entry" : ", which is not in the module"});
      }
    }
    if ((caller.Is(kFusion) || caller.Is(Opcode::kAsyncStart)) && caller.callees().size() == 1) {
      wrappers_.push_back(&caller);
    }
  }

  void CheckAsyncPair(const Instruction& instruction) {
    const auto ends = [](const Instruction& user) {
      return user.Is(kAsyncUpdate) ? Opcode::kAsyncDone : user.opcode();
    };
    if (const Opcode done = DoneOf(instruction.opcode()); done != kUnknown) {
      const Instruction* user = instruction.SoleUser();
      if (user == nullptr || ends(*user) != done) {
        findings_.Add(Rule::kAsyncPair, instruction,
                      {instruction, " must have one user, its ", NameOf(done)});
      }
    }
    if ((instruction.HasTrait(OpTrait::kAsyncDone) || instruction.Is(kAsyncUpdate)) &&
        (instruction.operand_count() != 1 ||
         DoneOf(instruction.operand(0).opcode()) != ends(instruction))) {
      findings_.Add(Rule::kAsyncPair, instruction,
                    {instruction, " must have one operand, a start of its kind"});
    }
  }

  void CheckWrapped(const Instruction& wrapper) {
    const Computation& body = wrapper.callee();
    if (callers_[body] > 1) {
      findings_.Add(Rule::kWrappedCallers, wrapper,
                    {wrapper, " shares ", body, " with another caller"});
      return;
    }
    for (const Instruction& inner : body.instructions()) {
      if (!inner.HasUses() && !inner.IsRoot()) {
        findings_.Add(Rule::kWrappedUnused, inner, {inner, " is unused inside ", wrapper});
      }
      if (wrapper.Is(kFusion) && (inner.Is(kInfeed) || inner.Is(kOutfeed) || inner.Is(kWhile) ||
                                  inner.Is(kSend) || inner.Is(kRecv))) {
        findings_.Add(Rule::kFusedEffect, inner,
                      {inner.opcode_text(), " cannot run inside the fusion ", wrapper});
      }
    }
    if (wrapper.Is(Opcode::kAsyncStart) &&
        (body.root().OperandList() != body.parameters() ||
         body.instruction_count() != body.parameters().size() + 1)) {
      findings_.Add(Rule::kAsyncBody, wrapper,
                    {body, " must hold only its root, which takes each parameter once, in order"});
    }
  }

  void CheckEntrySignature() {
    const ModuleHeader& header = module_.header;
    const Computation& entry = module_.entry();
    if (header.parameter_shapes.size() != entry.parameters().size()) {
      findings_.AddToHeader(Rule::kEntrySignature, "entry_computation_layout",
                            {"the header declares ", header.parameter_shapes.size(),
                             " parameter(s), but ", entry, " has ", entry.parameters().size()});
      return;
    }
    const auto check = [&](const Instruction& instruction, Shape declared) {
      if (AreCompatible(instruction.shape(), declared)) return;
      findings_.Add(
          Rule::kEntrySignature, instruction,
          {instruction, " is ", instruction.shape(), ", but the header declares ", declared});
    };
    for (const Instruction* parameter : entry.parameters()) {
      check(*parameter, header.parameter_shapes[parameter->parameter_number()]);
    }
    check(entry.root(), header.result_shape);
  }

  const Module& module_;
  Findings& findings_;
  ComputationMap<int> callers_;
  ComputationMap<bool> is_listed_;
  std::vector<const Instruction*> wrappers_;
  // Of the computation being checked; members so that their memory is reused.
  std::vector<char> is_defined_;
  absl::flat_hash_set<std::string_view> names_;
};

}  // namespace

void CheckStructure(const Module& module, Findings& findings) {
  StructureChecker(module, findings).Run();
}

bool CheckForm(const Instruction& instruction, Findings& findings) {
  const size_t before = findings.list().size();
  const int arity = InfoOf(instruction.opcode()).arity;
  if (arity != kVariadic && arity != instruction.operand_count()) {
    findings.Add(Rule::kOperandCount, instruction,
                 {instruction.opcode_text(), " takes ", arity, " operand(s), not ",
                  instruction.operand_count()});
  }
  const auto& entries = instruction.attributes().entries();
  for (AttributeId id : RequiredAttributesOf(instruction)) {
    if (std::ranges::find(entries, id, &Attributes::Entry::id) != entries.end()) continue;
    findings.Add(Rule::kMissingAttribute, instruction,
                 {instruction.opcode_text(), " needs the attribute ", InfoOf(id).text});
  }
  if (findings.list().size() == before && !HasRightCallees(instruction)) {
    findings.Add(Rule::kCallees, instruction,
                 {instruction.opcode_text(), " cannot call ", instruction.callees().size(),
                  " computation(s) under these attributes"});
  }
  return findings.list().size() == before;
}

}  // namespace hloom
