// Copies that cross between host and device memory, or stay on the host.
#pragma once

#include <optional>

#include "graph/analysis/window.h"

namespace hloom {

// A copy, slice, dynamic-slice or dynamic-update-slice with a host operand or result: bare, as an
// async start, or alone in a fusion as XLA writes it. A done is not one.
bool IsTransfer(const Instruction& instruction);

// Both windows have the same dimensions. For an async start, the result is its done's.
struct Transfer {
  BufferWindow source;
  BufferWindow destination;
  bool from_host = false;
  bool to_host = false;
};

// Nothing if it is no transfer, or its offsets are computed inside a fusion.
std::optional<Transfer> TransferOf(const Instruction& instruction);
// The bytes that a transfer moves each time it runs.
int64_t TransferBytes(const Instruction& transfer);

}  // namespace hloom
