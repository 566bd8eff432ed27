#include "verifier/host_data.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/analysis/placement.h"
#include "graph/limits.h"
#include "verifier/uninitialized.h"

namespace hloom {
namespace {

// Works on a flat copy, in which a shared callee has one clone for each call site, and speaks of
// the instructions as the user wrote them.
class HostDataChecker {
 public:
  HostDataChecker(const Module& written, const Module& flat, Findings& findings)
      : written_(written), flat_(flat), dataflow_(flat), findings_(findings) {
    for (const Finding& finding : findings.list()) {
      if (finding.IsError()) reported_.emplace(finding.computation, finding.instruction);
    }
  }

  void CheckPlacement(bool copy_host_operands) {
    const Placement placement(flat_, dataflow_);
    for (const auto& [kind, value, use] : placement.conflicts()) {
      if (kind == PlacementConflict::kComputeOnHostData && copy_host_operands) continue;
      std::vector<const Instruction*> path = placement.PathTo(value);
      for (const Instruction*& step : path) step = &AsWritten(*step);
      if (kind == PlacementConflict::kHostValueInDeviceResult) {
        ReportResult(path, use.leaf);
      } else if (const Instruction& user = AsWritten(*use.user); IsNew(user)) {
        const Instruction& data = *path.back();
        path.push_back(&user);
        Trace(findings_.Add(Rule::kHostCompute, user,
                            {user.opcode_text(), " ", user, " runs on the device, but reads ", data,
                             ", which is in host memory"}),
              path);
      }
    }
  }

  void CheckInitialization() {
    for (const UninitializedRead& read : FindUninitializedReads(flat_, dataflow_)) {
      const Instruction& reader = AsWritten(*read.reader);
      findings_.Add(Rule::kUninitializedRead, reader,
                    {reader, " takes in all of ", AsWritten(*read.allocation), ", but at least ",
                     read.unwritten, " of its ", read.allocation->shape().element_count(),
                     " elements were never written"});
    }
  }

 private:
  void ReportResult(const std::vector<const Instruction*>& path, int leaf) {
    const Instruction& value = *path.back();
    Trace(findings_.Add(Rule::kHostResult, value,
                        {"output ", flat_.header.result_shape.IndexOfLeaf(leaf), " is ", value,
                         ", which is in host memory, but the header declares it on the device"}),
          path);
  }

  static void Trace(Finding& finding, const std::vector<const Instruction*>& path) {
    for (const Instruction* step : path) finding.path.emplace_back(step->name());
    for (auto step = path.rbegin(); step != path.rend() && finding.source.empty(); ++step) {
      finding.source = UserLocation(**step);
    }
  }

  bool IsNew(const Instruction& instruction) {
    return reported_.emplace(instruction.parent().name(), instruction.name()).second;
  }

  // A clone has a fresh name, but keeps its source position.
  const Instruction& AsWritten(const Instruction& instruction) {
    if (&flat_ == &written_ || instruction.source_offset() < 0) return instruction;
    if (by_position_.empty()) {
      for (const Computation* computation : written_.computations()) {
        for (const Instruction& original : computation->instructions()) {
          by_position_.emplace(std::pair(original.source_offset(), original.opcode()), &original);
        }
      }
    }
    return *by_position_.at(std::pair(instruction.source_offset(), instruction.opcode()));
  }

  const Module& written_;
  const Module& flat_;
  const Dataflow dataflow_;
  Findings& findings_;
  absl::flat_hash_set<std::pair<std::string, std::string>> reported_;
  absl::flat_hash_map<std::pair<int, Opcode>, const Instruction*> by_position_;
};

}  // namespace

void FollowHostData(const Module& module, bool copy_host_operands, Findings& findings) {
  const std::unique_ptr<Module> copy = CallGraph(module).IsFlat() ? nullptr : module.Clone();
  if (copy != nullptr && !FlattenCallGraph(*copy).ok()) {
    findings.Add(Rule::kCallExpansion, module.entry().root(),
                 {"with every call expanded, the module has more than ", kMaxExpandedInstructions,
                  " instructions, too many to follow its buffers"});
    return;
  }
  HostDataChecker checker(module, copy != nullptr ? *copy : module, findings);
  checker.CheckPlacement(copy_host_operands);
  checker.CheckInitialization();
}

}  // namespace hloom
