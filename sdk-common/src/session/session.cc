#include "sdk-common/src/session/session.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/units.h"
#include "google/protobuf/arena.h"
#include "sdk-common/src/credentials.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {
namespace {

// Holds a usual frame of replies, which is then parsed without allocating messages.
constexpr std::size_t kArenaBlockBytes = 128 * kKiB;

// Below this, a second frame and sync cost more than the overlap gives.
constexpr std::size_t kSmallestSplitWave = 96;

thread_local bool on_io_thread = false;

// Doubles from 10 ms to 640 ms, less a random part so that clients do not return in step.
std::chrono::microseconds RedialPause(std::size_t failed_rounds) {
  const int longest = 10'000 << std::min<std::size_t>(failed_rounds, 6);
  std::random_device random;
  return std::chrono::microseconds(std::uniform_int_distribution(longest / 2, longest)(random));
}

}  // namespace

Session::Session(std::vector<std::string> addresses, ConnectionOptions options, Hooks hooks)
    : addresses_(std::move(addresses)),
      options_(std::move(options)),
      hooks_(std::move(hooks)),
      transport_(options_.network ? options_.network->NewTransport()
                                  : NewGrpcTransport(options_, addresses_.size())),
      requests_(options_.request_timeout) {}

Session::~Session() { Close(Clock::now()).IgnoreError(); }

absl::Status Session::Connect() {
  std::future<absl::Status> connected = first_connect_.emplace().get_future();
  joinable_ = true;
  transport_->Start([this](Transport::Event event) { return TakeTurn(event); });
  return connected.get();
}

absl::Status Session::Start() {
  const absl::Status connected = Connect();
  const ErrorKind kind = KindOf(connected);
  const bool may_pass = kind == ErrorKind::kUnavailable || kind == ErrorKind::kStorageFull ||
                        kind == ErrorKind::kLimitReached;
  return may_pass ? absl::OkStatus() : connected;
}

absl::StatusOr<RequestId> Session::Submit(Request request) {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  if (closed_ || (close_by_ != kNever && request.wait.count() > 0)) {
    return Failure(ErrorKind::kClosed, "the client has been closed; connect a new one");
  }
  const RequestId id = requests_.Add(std::move(request), now);
  if (requests_.size() > 1 || !asleep_ || !could_write_ || wake_pending_) {
    WakeIfNeeded(std::move(lock));
    return id;
  }
  // A lone request has none to share a frame with, so it need not wait for the I/O thread to wake.
  // Nothing may follow this, since its callback may by then have destroyed the session.
  wake_pending_ = true;
  lock.unlock();
  transport_->RunHereOrWake([&] {
    WriteGathered();
    lock.lock();
    wake_pending_ = false;
    WakeIfNeeded(std::move(lock));
  });
  return id;
}

void Session::Cancel(RequestId id) {
  std::unique_lock lock(mutex_);
  requests_.Cancel(id, Clock::now());
  WakeIfNeeded(std::move(lock));
}

void Session::Drop(RequestId id) {
  std::unique_lock lock(mutex_);
  requests_.TimeOut(id);
  WakeIfNeeded(std::move(lock));
}

void Session::RepeatHandshake() {
  std::unique_lock lock(mutex_);
  repeat_handshake_ = true;
  WakeIfNeeded(std::move(lock));
}

absl::Status Session::Close(Clock::time_point deadline) {
  const std::lock_guard joining(join_mutex_);
  if (!std::exchange(joinable_, false)) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  close_by_ = deadline;
  requests_.CancelWaitingPulls(Clock::now());
  WakeIfNeeded(std::move(lock));
  transport_->Join();
  if (abandoned_ == 0) return absl::OkStatus();
  return OutcomeUnknown(absl::StrCat("Close gave up on ", abandoned_,
                                     " unanswered request(s); each has been told its own outcome"));
}

bool Session::OnIoThread() { return on_io_thread; }

void Session::WakeIfNeeded(std::unique_lock<std::mutex> lock) {
  if (!asleep_ || wake_pending_) return;
  const bool urgent = close_by_ != kNever || repeat_handshake_;
  if (!could_write_ && !urgent && requests_.next_tick() >= asleep_until_) return;
  wake_pending_ = true;
  lock.unlock();
  transport_->Wake();
}

std::optional<Clock::time_point> Session::TakeTurn(Transport::Event event) {
  on_io_thread = true;
  if (!over_) {
    Handle(event);
    if (const std::optional<Clock::time_point> until = Step()) return until;
    over_ = true;
    transport_->Abort("the client was closed");
  } else if (event == Transport::Event::kFrame) {
    v1::ServerFrame unwanted;
    transport_->TakeFrame(unwanted);
  }
  return transport_->has_stream() ? std::optional(kNever) : std::nullopt;
}

std::optional<Clock::time_point> Session::Step() {
  const Clock::time_point now = Clock::now();
  if (now >= redial_at_) Redial(now);

  std::unique_lock lock(mutex_);
  // A callback may submit more, so the thread sleeps only after a pass that found none to run.
  for (requests_.Tick(now, trouble_, finished_); !finished_.empty();
       requests_.Tick(now, trouble_, finished_)) {
    lock.unlock();
    RunCallbacks();
    lock.lock();
  }
  if (close_by_ != kNever &&
      (now >= close_by_ || (established_ ? requests_.empty() : requests_.has_only_dispensable()))) {
    closed_ = true;
    requests_.Abandon(finished_);
    lock.unlock();
    abandoned_ = std::ranges::count_if(finished_, [](const Finished& f) { return !!f.done; });
    RunCallbacks();
    return std::nullopt;
  }

  const bool writable = established_ && transport_->writable();
  const bool sends_handshake = writable && repeat_handshake_ && !handshake_unanswered_;
  std::string frame = writable && !sends_handshake ? requests_.TakeFrame() : std::string();
  const Clock::time_point until = std::min({requests_.next_tick(), redial_at_, close_by_});
  asleep_ = true;
  asleep_until_ = until;
  could_write_ = writable && frame.empty();
  lock.unlock();
  if (sends_handshake) SendHandshake();
  if (!frame.empty()) transport_->Write(std::move(frame));
  return until;
}

void Session::Handle(Transport::Event event) {
  {
    const std::lock_guard lock(mutex_);
    asleep_ = false;
    if (event == Transport::Event::kWoken) wake_pending_ = false;
    for (const std::uint64_t lost : transport_->TakeLost()) requests_.TimeOut(RequestId{lost});
  }
  if (event == Transport::Event::kOpened) SendHandshake();
  if (event == Transport::Event::kFrame) ReceiveFrame();
  if (event == Transport::Event::kEnded) TakeStreamEnd();
}

void Session::Redial(Clock::time_point now) {
  if (transport_->has_stream()) {
    transport_->Abort(absl::StrCat("no answer within ", FormatDuration(options_.connect_timeout)));
    redial_at_ = kNever;
  } else {
    transport_->Open(addresses_[address_index_]);
    redial_at_ = now + options_.connect_timeout;
  }
}

void Session::SendHandshake() {
  {
    const std::lock_guard lock(mutex_);
    repeat_handshake_ = false;
  }
  handshake_unanswered_ = true;
  // Cancelling nothing is the cheapest proof that a broker is listening.
  const Request handshake =
      hooks_.handshake ? hooks_.handshake() : Request(v1::Command::kCancel, v1::CancelRequest());
  std::string frame;
  handshake.AppendTo(frame, RequestTable::kHandshakeId);
  transport_->Write(std::move(frame));
}

void Session::ReceiveFrame() {
  thread_local std::vector<char> block(kArenaBlockBytes);
  google::protobuf::Arena arena(block.data(), block.size());
  auto& frame = *v1::ServerFrame::default_instance().New(&arena);
  if (!transport_->TakeFrame(frame)) {
    transport_->Abort("the broker sent a frame that cannot be parsed");
    return;
  }
  if (handshake_unanswered_) {
    for (const v1::Reply& reply : frame.replies()) {
      if (RequestId{reply.request_id()} == RequestTable::kHandshakeId) TakeHandshakeReply(reply);
    }
  }
  const Clock::time_point now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    for (v1::Reply& reply : *frame.mutable_replies()) requests_.Answer(reply, now, finished_);
  }
  RunCallbacks();
  if (!hooks_.on_check) return;
  for (v1::Check& check : *frame.mutable_checks()) hooks_.on_check(check);
}

void Session::TakeHandshakeReply(const v1::Reply& reply) {
  handshake_unanswered_ = false;
  if (reply.has_error() && reply.error().code() == v1::Error::FENCED) {
    const std::lock_guard lock(mutex_);
    requests_.Fence(Failure(reply.error()), Clock::now());
  } else if (reply.has_error()) {
    if (reply.error().code() != v1::Error::RETRY_LATER) ReportConnect(Failure(reply.error()));
    if (reply.error().code() == v1::Error::PERMISSION_DENIED) denial_ = Failure(reply.error());
    transport_->Abort(absl::StrCat("the broker refused: ", reply.error().message()));
    return;
  } else if (hooks_.on_handshake) {
    hooks_.on_handshake(reply);
  }
  established_ = true;
  denial_ = absl::OkStatus();
  failed_dials_ = 0;
  redial_at_ = kNever;
  trouble_.clear();
  causes_.clear();
  ReportConnect(absl::OkStatus());
}

void Session::TakeStreamEnd() {
  const Clock::time_point now = Clock::now();
  // gRPC 1.51 can lose connect()'s errno, and then fails a dial that was going well.
  const bool timed_out = redial_at_ == kNever;
  const bool turned_away = transport_->was_turned_away() && !established_;
  second_dial_ = first_connect_ && !timed_out && !turned_away && !second_dial_;
  if (second_dial_) {
    redial_at_ = now;
    return;
  }
  const std::string cause = absl::StrCat(addresses_[address_index_], ": ", transport_->end_cause());
  if (turned_away) denial_ = Failure(ErrorKind::kUnauthenticated, cause);
  if (causes_.size() == addresses_.size()) causes_.pop_front();
  causes_.push_back(cause);
  trouble_ = absl::StrJoin(causes_, "; ");
  if (established_.exchange(false)) {
    const std::lock_guard lock(mutex_);
    requests_.StreamEnded(now);
    ++streams_lost_;
  } else {
    ++failed_dials_;
  }

  address_index_ = (address_index_ + 1) % addresses_.size();
  redial_at_ = now;
  if (failed_dials_ % addresses_.size() == 0) {
    redial_at_ += RedialPause(failed_dials_ / addresses_.size());
    if (!denial_.ok()) GiveUpWaiting(std::exchange(denial_, absl::OkStatus()));
  }
  if (failed_dials_ == addresses_.size()) {
    ReportConnect(Failure(ErrorKind::kUnavailable,
                          absl::StrCat("no broker answers at ", trouble_,
                                       ". Check the address, and that escrow-broker is running",
                                       Credentials(options_.tls).uses_tls()
                                           ? "; and that each side trusts the other's certificate"
                                           : "")));
  }
}

// Dialling goes on, so the client recovers if its key is restored.
void Session::GiveUpWaiting(const absl::Status& denial) {
  ReportConnect(denial);
  const std::lock_guard lock(mutex_);
  requests_.FailAll(denial, finished_);
}

void Session::ReportConnect(const absl::Status& status) {
  if (!first_connect_) return;
  first_connect_->set_value(status);
  first_connect_.reset();
}

std::size_t Session::UnansweredCount() {
  const std::lock_guard lock(mutex_);
  return requests_.size();
}

void Session::WriteGathered() {
  if (!established_ || !transport_->writable()) return;
  std::unique_lock lock(mutex_);
  std::string frame = requests_.TakeFrame();
  could_write_ = could_write_ && frame.empty();
  lock.unlock();
  if (!frame.empty()) transport_->Write(std::move(frame));
}

void Session::RunCallbacks() {
  // When most requests are answered at once, their successors would again travel as one frame, and
  // client and broker would take turns. Two waves let the broker sync one while we work on the
  // other.
  const bool split =
      finished_.size() >= kSmallestSplitWave && finished_.size() > 2 * UnansweredCount();
  for (Finished& finished : finished_) {
    if (split && &finished == &finished_[finished_.size() / 2]) WriteGathered();
    // What a callback has captured is destroyed before the next one runs.
    ReplyCallback done = std::move(finished.done);
    if (done) done(std::move(finished.result));
  }
  finished_.clear();
}

}  // namespace escrow::sdk
