#include "broker/host/os/stop_signal.h"

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

namespace escrow::host {
namespace {

struct Registration {
  std::mutex mutex;
  std::function<void()> on_stop;
};

Registration& TheRegistration() {
  static auto* registration = new Registration;
  return *registration;
}

void SetStopHandler(std::function<void()> on_stop) {
  const std::lock_guard lock(TheRegistration().mutex);
  TheRegistration().on_stop = std::move(on_stop);
}

}  // namespace

void WatchStopSignals() {
  // Both would kill the process without a word; the failed write says more.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    for (int signal = 0; sigwait(&signals, &signal) == 0;) {
      const std::lock_guard lock(TheRegistration().mutex);
      if (!TheRegistration().on_stop) std::_Exit(0);
      std::exchange(TheRegistration().on_stop, nullptr)();
    }
  }).detach();
}

StopHandler::StopHandler(std::function<void()> on_stop) { SetStopHandler(std::move(on_stop)); }

StopHandler::~StopHandler() { SetStopHandler(nullptr); }

}  // namespace escrow::host
