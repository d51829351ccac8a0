#include "tools/launcher/broker.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace escrow::launcher {
namespace {

// The address in a complete "ready on HOST:PORT" line, or nothing.
std::string AnnouncedAddress(const std::string& output) {
  constexpr std::string_view kReady = "ready on ";
  const std::size_t line = output.find(kReady);
  if (line == std::string::npos) return {};
  const std::size_t begin = line + kReady.size();
  const std::size_t end = output.find_first_of(" \n", begin);
  return end == std::string::npos ? "" : output.substr(begin, end - begin);
}

}  // namespace

void Broker::Start(std::vector<std::string> flags, std::chrono::milliseconds timeout) {
  if (process_) throw std::logic_error("the broker is started already");
  flags_ = std::move(flags);
  start_timeout_ = timeout;
  Command command = program_;
  if (!HasFlag("--data-dir=")) command.insert(command.end(), {"--data-dir", data_dir()});
  if (HasFlag("--listen=")) {
    reservation_.reset();
  } else {
    // Kept while it runs too, or the port would be anybody's before it binds and after it ends.
    if (!reservation_) reservation_.emplace(address_);
    command.insert(command.end(), {"--listen", reservation_->address()});
  }
  command.insert(command.end(), flags_.begin(), flags_.end());
  process_.emplace(std::move(command), ProcessOptions{.own_process_group = true});

  std::string address;
  const auto has_announced_or_ended = [&] {
    // First, since it may announce itself and end between the two looks.
    const bool has_ended = !running();
    address = AnnouncedAddress(process_->out());
    return !address.empty() || has_ended;
  };
  // The benchmarks time a restart, so the pauses stay short.
  std::ignore = WaitUntil(has_announced_or_ended, timeout, std::chrono::milliseconds(2));
  if (address.empty()) {
    const std::string last_run = process_->err();
    Wait({});
    throw std::runtime_error("the broker did not start:\n" + last_run);
  }
  address_ = address;
}

void Broker::Signal(int signal) const {
  if (process_) process_->Signal(signal);
}

bool Broker::EndsWithin(std::chrono::milliseconds timeout) const {
  return !process_ || process_->EndsWithin(timeout);
}

int Broker::Wait(std::chrono::milliseconds timeout) {
  if (!process_) throw std::logic_error("the broker is not started");
  const int exit_code = process_->Wait(timeout);
  earlier_log_ += process_->err();
  process_.reset();
  return exit_code;
}

bool Broker::HasFlag(std::string_view prefix) const {
  return std::ranges::any_of(flags_, [&](const auto& flag) { return flag.starts_with(prefix); });
}

}  // namespace escrow::launcher
