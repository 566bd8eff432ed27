// Streams, events and graphs. Work runs only when the host waits, and then in the order most likely
// to expose a missing wait: what a stream awaits runs ahead of that stream's own earlier work.
#include <deque>
#include <map>
#include <vector>

#include "emulator.h"

namespace emulator {

// A stream's first `count` operations.
struct Milestone {
  cudaStream_t stream = nullptr;
  size_t count = 0;
};

struct Operation {
  std::function<void()> work;  // Empty for a wait.
  Milestone awaited;
};

}  // namespace emulator

struct CUstream_st {
  std::deque<emulator::Operation> pending;
  size_t finished = 0;
  size_t submitted() const { return finished + pending.size(); }
};

struct CUevent_st {
  emulator::Milestone recorded;
};

// The captured work, in the order of its submission.
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

namespace emulator {
namespace {

// As on a device, a full queue blocks the host.
constexpr size_t kMaxPendingOperations = 1 << 16;

// The first is the null stream. Events outlive streams, so a stream's storage is never freed.
std::deque<CUstream_st>& Streams() {
  static auto& streams = *new std::deque<CUstream_st>(1);
  return streams;
}

CUstream_st& Resolve(cudaStream_t stream) { return stream != nullptr ? *stream : Streams()[0]; }

struct Capture {
  CUgraph_st graph;
  cudaStream_t origin = nullptr;
  // For each other stream, how much of the graph there was at its last work, unless joined since.
  std::map<cudaStream_t, size_t> unjoined;
};
thread_local Capture* capture = nullptr;

void Reach(Milestone goal) {
  CUstream_st& stream = *goal.stream;
  while (stream.finished < goal.count) {
    size_t next_wait = stream.finished;
    while (next_wait < goal.count && stream.pending[next_wait - stream.finished].work) ++next_wait;
    if (next_wait < goal.count) Reach(stream.pending[next_wait - stream.finished].awaited);
    for (; stream.finished <= next_wait && stream.finished < goal.count; ++stream.finished) {
      if (stream.pending.front().work) stream.pending.front().work();
      stream.pending.pop_front();
    }
  }
}

void Drain(CUstream_st& stream) {
  if (stream.pending.empty()) return;
  SetDeviceMemoryAccessible(true);
  Reach({&stream, stream.submitted()});
  SetDeviceMemoryAccessible(false);
}

}  // namespace

bool IsCapturing() { return capture != nullptr; }

void Submit(cudaStream_t stream, std::function<void()> work) {
  if (IsCapturing()) {
    capture->graph.work.push_back(std::move(work));
    if (stream != capture->origin) capture->unjoined[stream] = capture->graph.work.size();
    return;
  }
  CUstream_st& queue = Resolve(stream);
  queue.pending.push_back({std::move(work), {}});
  if (queue.pending.size() >= kMaxPendingOperations) Drain(queue);
}

}  // namespace emulator

using emulator::capture;
using emulator::DeviceMutex;
using emulator::Lock;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const Lock lock(DeviceMutex());
  *stream = &emulator::Streams().emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return stream == nullptr ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Lock lock(DeviceMutex());
  if (capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  emulator::Drain(emulator::Resolve(stream));
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const Lock lock(DeviceMutex());
  if (capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  for (CUstream_st& stream : emulator::Streams()) emulator::Drain(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock(DeviceMutex());
  CUstream_st& queue = emulator::Resolve(stream);
  event->recorded = {&queue, capture != nullptr ? capture->graph.work.size() : queue.submitted()};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Lock lock(DeviceMutex());
  const emulator::Milestone awaited = event->recorded;
  if (awaited.stream == nullptr) return cudaSuccess;
  if (capture == nullptr) {
    emulator::Resolve(stream).pending.push_back({nullptr, awaited});
  } else if (stream == capture->origin && capture->unjoined[awaited.stream] <= awaited.count) {
    capture->unjoined.erase(awaited.stream);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream == nullptr || capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  capture = new emulator::Capture{{}, stream, {}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (capture == nullptr || stream != capture->origin) return cudaErrorInvalidValue;
  *graph = capture->unjoined.empty() ? new CUgraph_st(std::move(capture->graph)) : nullptr;
  delete capture;
  capture = nullptr;
  return *graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraph_st(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const Lock lock(DeviceMutex());
  for (const std::function<void()>& work : executable->work) emulator::Submit(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}
