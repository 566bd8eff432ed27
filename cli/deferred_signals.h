// Lets files in the making be removed before a signal ends the process.
#pragma once

namespace hloom {

// While any of these lives, on any thread, an interrupt or a closed pipe only makes Arrived() true
// and breaks off blocking system calls. When the last one goes, the signal takes its course.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  static bool Arrived();
};

}  // namespace hloom
