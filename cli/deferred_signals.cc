#include "cli/deferred_signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace hloom {
namespace {

std::atomic<int> deferrals = 0;
std::atomic<int> arrived_signal = 0;

void DieOf(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void OnSignal(int number) {
  arrived_signal = number;
  if (deferrals == 0) DieOf(number);
}

void InstallHandlers() {
  // A write past the file size limit then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = OnSignal;
    action.sa_flags = 0;
    sigaction(number, &action, nullptr);
  }
}

void EndDeferral() {
  if (--deferrals == 0 && arrived_signal != 0) DieOf(arrived_signal);
}

}  // namespace

DeferredSignals::DeferredSignals() {
  static std::once_flag installed;
  std::call_once(installed, InstallHandlers);
  ++deferrals;
  if (!Arrived()) return;
  // Another thread is ending the process, or will once it has tidied up.
  EndDeferral();
  while (true) pause();
}

DeferredSignals::~DeferredSignals() { EndDeferral(); }

bool DeferredSignals::Arrived() { return arrived_signal != 0; }

}  // namespace hloom
