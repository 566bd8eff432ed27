#include "verifier/form.h"

#include <algorithm>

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

// Later versions of XLA may give other ops further attributes, so only the simple ones are judged,
// and only on attributes that say what to compute.
bool IsStray(const Instruction& instruction, AttributeId id) {
  using Id = AttributeId;
  if (!instruction.HasTrait(kElementwise | kMovesData) && !instruction.Is(kTuple) &&
      !instruction.Is(kGetTupleElement) && !instruction.Is(kConstant) && !instruction.Is(kIota)) {
    return false;
  }
  switch (id) {
    case Id::kDimensions:
      if (instruction.Is(kBroadcast)) return false;
      break;
    case Id::kPadding:
      return !instruction.Is(kPad);
    case Id::kComparisonType:
      return !instruction.Is(kCompare);
    case Id::kInferredDimension:
      return !instruction.Is(kReshape);
    case Id::kIndicesAreSorted:
    case Id::kOperandBatchingDims:
    case Id::kStartIndicesBatchingDims:
      return !instruction.Is(kGather);
    case Id::kOrigin:
    case Id::kParameterReplication:
    case Id::kResultAccuracy:
    case Id::kStatistics:
      return false;
    default:
      break;
  }
  return !NamesCallees(id) && std::ranges::count(RequiredAttributesOf(instruction), id) == 0;
}

}  // namespace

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
  for (const Attributes::Entry& entry : entries) {
    if (!IsStray(instruction, entry.id)) continue;
    findings.Add(Rule::kStrayAttribute, instruction,
                 {instruction.opcode_text(), " has no attribute ", InfoOf(entry.id).text});
  }
  if (findings.list().size() == before && !HasRightCallees(instruction)) {
    findings.Add(Rule::kCallees, instruction,
                 {instruction.opcode_text(), " cannot call ", instruction.callees().size(),
                  " computation(s) under these attributes"});
  }
  return findings.list().size() == before;
}

}  // namespace hloom
