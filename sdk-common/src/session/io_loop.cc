#include "sdk-common/src/session/io_loop.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace escrow::sdk {
namespace {

gpr_timespec ToTimespec(IoLoop::Time until) {
  if (until == IoLoop::Time::max()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const std::chrono::nanoseconds left = until - std::chrono::steady_clock::now();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
}

// A deadline of "now" would be rounded up to a millisecond.
gpr_timespec AtOnce() { return gpr_inf_past(GPR_CLOCK_MONOTONIC); }

void NameThisThread() { pthread_setname_np(pthread_self(), "escrow-io"); }

}  // namespace

std::shared_ptr<IoLoop> IoLoop::Shared() {
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<IoLoop> loop;
    pid_t process = 0;
  };
  // Never destroyed, because clients with static lifetime may still need it.
  static auto* const kSlot = new Slot;
  const std::lock_guard lock(kSlot->mutex);
  // A fork copies the loop without its threads.
  if (const pid_t self = getpid(); std::exchange(kSlot->process, self) != self) kSlot->loop.reset();
  std::shared_ptr<IoLoop> loop = kSlot->loop.lock();
  if (loop == nullptr) kSlot->loop = loop = std::make_shared<IoLoop>();
  return loop;
}

IoLoop::IoLoop() {
  const std::lock_guard starting(mutex_);
  threads_.emplace_back([this] {
    NameThisThread();
    Lock lock(mutex_);
    for (; !stopping_; StandBy(lock)) Lead(lock);
  });
}

IoLoop::~IoLoop() {
  Lock lock(mutex_);
  stopping_ = true;
  standby_wanted_.notify_all();
  spare_wanted_.notify_all();
  Interrupt(lock);
  for (std::thread& thread : threads_) thread.join();
  void* tag = nullptr;
  bool ok = false;
  queue_.Shutdown();
  while (queue_.Next(&tag, &ok)) {
  }
}

void IoLoop::Add(Client& client) {
  Lock lock(mutex_);
  clients_.insert(&client);
  Post(client, Cause::kTime, /*ok=*/true);
  Interrupt(lock);
}

void IoLoop::Wake(Client& client) {
  Lock lock(mutex_);
  Post(client, Cause::kWoken, /*ok=*/true);
  Interrupt(lock);
}

void IoLoop::RunHereOrWake(Client& client, absl::FunctionRef<void()> work) {
  Lock lock(mutex_);
  if (client.done_ || client.scheduled_) {
    Post(client, Cause::kWoken, /*ok=*/true);
    return Interrupt(lock);
  }
  client.scheduled_ = true;
  lock.unlock();
  work();
  lock.lock();
  client.scheduled_ = !client.inbox_.empty();
  if (client.scheduled_) ready_.push_back(&client);
  // `PostDue` may have passed it over meanwhile.
  const bool sooner = client.due_ < next_due_;
  if (sooner) next_due_ = client.due_;
  if (client.scheduled_ || sooner) Interrupt(lock);
}

void IoLoop::Join(const Client& client) {
  Lock lock(mutex_);
  client_done_.wait(lock, [&] { return client.done_; });
}

void IoLoop::Lead(Lock& lock) {
  const std::thread::id self = std::this_thread::get_id();
  leader_ = self;
  RecruitStandby();
  const auto leads = [&] { return leader_ == self && !stopping_; };
  while (leads()) {
    Poll(lock);
    // Those who become ready meanwhile wait for the next poll, so that they cannot starve it.
    for (std::size_t left = ready_.size(); left > 0 && leads(); --left) GiveTurn(lock);
  }
  ++spares_;
}

void IoLoop::StandBy(Lock& lock) {
  spare_wanted_.wait(lock, [this] { return stopping_ || !has_standby_; });
  --spares_;
  has_standby_ = true;
  while (!stopping_) {
    const std::uint64_t seen = turns_begun_;
    standby_wanted_.wait_for(lock, kLongestTurn, [this] { return stopping_; });
    if (turns_begun_ != seen) continue;
    if (!polling_) break;
    standby_dozes_ = true;
    standby_wanted_.wait(lock, [this] { return stopping_ || !standby_dozes_; });
  }
  has_standby_ = false;
}

void IoLoop::RecruitStandby() {
  if (spares_ > 0) return spare_wanted_.notify_one();
  try {
    threads_.emplace_back([this] {
      NameThisThread();
      Lock lock(mutex_);
      for (StandBy(lock); !stopping_; StandBy(lock)) Lead(lock);
    });
    ++spares_;
  } catch (const std::system_error&) {
    // The system has no thread to give. The next one to finish a long turn stands by.
    return;
  }
}

void IoLoop::Poll(Lock& lock) {
  const gpr_timespec until = ready_.empty() ? ToTimespec(next_due_) : AtOnce();
  polling_ = true;
  lock.unlock();
  void* tag = nullptr;
  bool ok = false;
  const bool got = queue_.AsyncNext(&tag, &ok, until) == grpc::CompletionQueue::GOT_EVENT;
  const Time now = std::chrono::steady_clock::now();
  lock.lock();
  polling_ = false;
  if (got && tag == &alarm_) {
    alarm_is_set_ = false;
  } else if (got) {
    const Tag& operation = *static_cast<const Tag*>(tag);
    Post(*operation.client, operation.cause, ok);
  }
  if (now >= next_due_) PostDue(now);
}

void IoLoop::PostDue(Time now) {
  next_due_ = Time::max();
  for (Client* client : clients_) {
    // Its turn will name a new time.
    if (client->scheduled_) continue;
    if (client->due_ <= now) {
      Post(*client, Cause::kTime, /*ok=*/true);
    } else {
      next_due_ = std::min(next_due_, client->due_);
    }
  }
}

void IoLoop::Post(Client& client, Cause cause, bool ok) {
  if (client.done_) return;
  client.inbox_.emplace_back(cause, ok);
  if (!std::exchange(client.scheduled_, true)) ready_.push_back(&client);
}

void IoLoop::GiveTurn(Lock& lock) {
  Client& client = *ready_.front();
  ready_.pop_front();
  const auto [cause, ok] = client.inbox_.front();
  client.inbox_.pop_front();
  ++turns_begun_;
  if (std::exchange(standby_dozes_, false)) standby_wanted_.notify_one();
  lock.unlock();
  const std::optional<Time> due = client.turn_(cause, ok);
  lock.lock();
  if (!due) {
    client.done_ = true;
    clients_.erase(&client);
    return client_done_.notify_all();
  }
  client.due_ = *due;
  next_due_ = std::min(next_due_, *due);
  client.scheduled_ = !client.inbox_.empty();
  if (client.scheduled_) ready_.push_back(&client);
  if (leader_ == std::this_thread::get_id()) return;
  Interrupt(lock);
  lock.lock();
}

void IoLoop::Interrupt(Lock& lock) {
  const bool sets_alarm = polling_ && !std::exchange(alarm_is_set_, true);
  lock.unlock();
  if (sets_alarm) alarm_.Set(&queue_, AtOnce(), &alarm_);
}

}  // namespace escrow::sdk
