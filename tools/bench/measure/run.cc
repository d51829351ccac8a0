#include "tools/bench/measure/run.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <random>
#include <string>

#include "absl/strings/str_format.h"

namespace escrow::bench {
namespace {

constexpr std::chrono::milliseconds kProgressInterval(500);
constexpr const char* kClearLine = "\r\x1b[K";

std::atomic<bool> interrupted = false;

}  // namespace

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under nohup it stays ignored.
  struct sigaction before = {};
  sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

bool WasInterrupted() { return interrupted; }

std::string RandomBody(std::size_t size) {
  std::string body(size, '\0');
  std::ranges::generate(
      body, [random = std::minstd_rand()]() mutable { return static_cast<char>(random() >> 8U); });
  return body;
}

Run::Run(std::chrono::milliseconds duration, std::uint32_t chains)
    : started_at_(Clock::now()), stop_at_(started_at_ + duration), chains_(chains) {
  CatchInterrupts();
}

bool Run::ShouldGoOn(Clock::time_point now) const {
  return now < stop_at_ && !failed_ && !interrupted;
}

void Run::Note(const absl::Status& status) {
  if (status.ok()) return;
  const std::lock_guard lock(mutex_);
  failed_ = true;
  first_failure_.Update(status);
}

void Run::AddChain() {
  const std::lock_guard lock(mutex_);
  ++chains_;
}

void Run::EndChain(const absl::Status& status) {
  Note(status);
  const std::lock_guard lock(mutex_);
  if (--chains_ > 0) return;
  ended_at_ = Clock::now();
  all_ended_.notify_one();
}

absl::Status Run::Await(std::string_view counted) {
  using Seconds = std::chrono::duration<double>;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  Clock::time_point shown_at = started_at_;
  std::uint64_t shown = 0;
  std::unique_lock lock(mutex_);
  while (!all_ended_.wait_for(lock, kProgressInterval, [this] { return chains_ == 0; })) {
    if (!on_terminal) continue;
    const Clock::time_point now = Clock::now();
    const std::uint64_t count = done();
    std::cerr << absl::StrFormat(
        "%s%.1fs of %.1fs   %d %s   %.0f/s", kClearLine, Seconds(now - started_at_).count(),
        Seconds(stop_at_ - started_at_).count(), count, std::string(counted),
        static_cast<double>(count - shown) / Seconds(now - shown_at).count());
    shown_at = now;
    shown = count;
  }
  if (on_terminal) std::cerr << kClearLine;
  return first_failure_;
}

}  // namespace escrow::bench
