#include "consumer-sdk/src/consuming/prefetch_buffer.h"

#include <algorithm>
#include <utility>

#include "consumer-sdk/src/consuming/commands.h"

namespace escrow::sdk {
namespace {

constexpr std::chrono::milliseconds kPrefetchHorizon(100);

const Receipt& ReceiptOf(const Leased& message) {
  const auto* delivery = std::get_if<Delivery>(&message);
  return delivery != nullptr ? delivery->receipt() : std::get<DamagedMessage>(message).receipt;
}

std::size_t BodyBytesOf(const Leased& message) {
  const auto* delivery = std::get_if<Delivery>(&message);
  return delivery != nullptr ? delivery->body().size() : 0;
}

}  // namespace

PrefetchBuffer::PrefetchBuffer(const SubscribeOptions& options)
    : max_prefetch_(options.max_prefetch),
      max_prefetch_bytes_(options.max_prefetch_bytes),
      running_(options.concurrency),
      idle_workers_(options.concurrency) {}

std::uint32_t PrefetchBuffer::PullSize() const {
  if (waiting_bytes_ >= max_prefetch_bytes_) return 0;
  const std::size_t target = PrefetchTarget();
  // Waiting until half is used up makes for few, large pulls.
  if (waiting_.size() > idle_workers_ + target / 2) return 0;
  const std::size_t wanted = idle_workers_ + target - waiting_.size();
  return static_cast<std::uint32_t>(std::min<std::size_t>(wanted, kMaxPullMessages));
}

void PrefetchBuffer::Add(Pulled pulled, std::chrono::system_clock::time_point now) {
  for (Delivery& delivery : pulled.deliveries) {
    waiting_bytes_ += delivery.body().size();
    const auto expires_at = delivery.expires_at() > now ? delivery.expires_at() : std::nullopt;
    waiting_.push_back({std::move(delivery), expires_at});
  }
  for (DamagedMessage& damaged : pulled.damaged) waiting_.push_back({std::move(damaged)});
}

const Leased& PrefetchBuffer::Begin(std::size_t worker) {
  waiting_bytes_ -= BodyBytesOf(waiting_.front().message);
  const Leased& message = running_[worker].message.emplace(std::move(waiting_.front().message));
  waiting_.pop_front();
  --idle_workers_;
  return message;
}

Receipt PrefetchBuffer::Finish(std::size_t worker, std::chrono::nanoseconds took) {
  handling_time_ = (handling_time_.value_or(took) * 7 + took) / 8;
  ++idle_workers_;
  Receipt receipt = ReceiptOf(*running_[worker].message);
  running_[worker].message.reset();
  running_[worker].lost = false;
  return receipt;
}

std::vector<Receipt> PrefetchBuffer::Receipts() const {
  std::vector<Receipt> receipts;
  for (const Running& running : running_) {
    if (running.message && !running.lost) receipts.push_back(ReceiptOf(*running.message));
  }
  for (const Waiting& waiting : waiting_) receipts.push_back(ReceiptOf(waiting.message));
  return receipts;
}

bool PrefetchBuffer::Lose(const Receipt& receipt) {
  const auto matches = [&](const Leased& held) { return ReceiptOf(held).token == receipt.token; };
  for (Running& running : running_) {
    if (running.message && matches(*running.message)) return !std::exchange(running.lost, true);
  }
  const auto found = std::ranges::find_if(waiting_, matches, &Waiting::message);
  if (found == waiting_.end()) return false;
  waiting_bytes_ -= BodyBytesOf(found->message);
  waiting_.erase(found);
  return true;
}

std::vector<Receipt> PrefetchBuffer::DropWaiting() {
  std::vector<Receipt> receipts;
  receipts.reserve(waiting_.size());
  for (const Waiting& waiting : waiting_) receipts.push_back(ReceiptOf(waiting.message));
  waiting_.clear();
  waiting_bytes_ = 0;
  return receipts;
}

std::vector<Receipt> PrefetchBuffer::DropExpired(std::chrono::system_clock::time_point now) {
  std::vector<Receipt> receipts;
  for (; has_waiting() && waiting_.front().expires_at && waiting_.front().expires_at <= now;
       waiting_.pop_front()) {
    waiting_bytes_ -= BodyBytesOf(waiting_.front().message);
    receipts.push_back(ReceiptOf(waiting_.front().message));
  }
  return receipts;
}

std::size_t PrefetchBuffer::PrefetchTarget() const {
  if (!handling_time_) return 0;
  const auto each = std::max(*handling_time_, std::chrono::nanoseconds(1));
  const auto workers = static_cast<std::int64_t>(running_.size());
  return std::min<std::size_t>(kPrefetchHorizon * workers / each, max_prefetch_);
}

}  // namespace escrow::sdk
