#include "escrow/xa_session.h"

#include <cstdint>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "consumer-sdk/src/consuming/commands.h"
#include "escrow/producer.h"
#include "producer-sdk/src/producer_core.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/validate.h"
#include "sdk-common/src/wire.h"

namespace escrow {
namespace {

// Only requests that tidy up can be unanswered by then, and time-outs do their work too.
constexpr std::chrono::seconds kXaCloseTimeout(1);

absl::Status ValidateBranchTimeout(std::chrono::milliseconds timeout) {
  return sdk::ValidateDuration("the branch's timeout", timeout, std::chrono::milliseconds(1),
                               sdk::kMaxCheckAfter);
}

v1::Xid XidToWire(const Xid& xid) {
  v1::Xid wire;
  wire.set_format_id(xid.format_id);
  wire.set_global_id(xid.global_id);
  wire.set_qualifier(xid.qualifier);
  return wire;
}

std::vector<Xid> RecoveredXids(const v1::Reply& reply) {
  std::vector<Xid> xids;
  for (const v1::Xid& wire : reply.xa().xids()) {
    xids.push_back({wire.format_id(), wire.global_id(), wire.qualifier()});
  }
  return xids;
}

v1::XaWorkRequest AcksOf(std::span<const Delivery> deliveries) {
  v1::XaWorkRequest work;
  for (const Delivery& delivery : deliveries) work.add_receipts(delivery.receipt().token);
  return work;
}

absl::Status NoActiveBranch() {
  return sdk::Failure(ErrorKind::kInvalidArgument,
                      "there is no active branch; send and receive between a start and its end");
}

}  // namespace

std::string Xid::name() const {
  return absl::StrCat(format_id, ":", absl::BytesToHexString(global_id), ":",
                      absl::BytesToHexString(qualifier));
}

// The broker judges the branches. This keeps what only the session knows: which branch is active,
// and which ones hold work that the caller may not have been told of.
class XaSession::State {
 public:
  State(Producer producer, const XaSessionOptions& options)
      : producer_(std::move(producer)), group_(options.group), timeout_(options.timeout) {}
  ~State() { producer_.Close(kXaCloseTimeout).IgnoreError(); }

  XaResult Start(const Xid& xid, XaFlags flags) {
    const std::lock_guard lock(mutex_);
    if (active_) {
      return {XaCode::kWrongState, absl::StrCat("this session is working in branch ",
                                                active_->name(), "; end or suspend that first")};
    }
    XaResult result = Ask(v1::XaRequest::START, xid, flags);
    if (result.code == XaCode::kUnavailable) Abandon(xid);
    if (!result.ok()) return result;
    if (flags == XaFlags::kNone) unconfirmed_.erase(xid);
    active_ = xid;
    return result;
  }

  XaResult End(const Xid& xid, XaFlags flags) {
    const std::lock_guard lock(mutex_);
    const bool unconfirmed = unconfirmed_.contains(xid);
    XaResult result = Ask(v1::XaRequest::END, xid, unconfirmed ? XaFlags::kFail : flags);
    if (result.code == XaCode::kInvalid || result.code == XaCode::kAsyncRefused) return result;
    Leave(xid);
    if (result.code == XaCode::kUnavailable) {
      Abandon(xid);
      return result;
    }
    unconfirmed_.erase(xid);
    if (!unconfirmed || !(result.ok() || result.rolled_back())) return result;
    return {XaCode::kRolledBackConnectionLost,
            "the branch was rolled back, since the broker did not confirm a send or receive"};
  }

  // Prepares, commits, rolls back or forgets.
  XaResult Settle(v1::XaRequest::Verb verb, const Xid& xid, XaFlags flags = XaFlags::kNone) {
    const std::lock_guard lock(mutex_);
    XaResult result = Ask(verb, xid, flags);
    // A manager need not end a branch that the broker has rolled back under it.
    if (result.ok() || result.rolled_back() || result.code == XaCode::kUnknownXid) {
      Leave(xid);
      unconfirmed_.erase(xid);
    }
    return result;
  }

  // It has no id, and so need not wait its turn.
  absl::StatusOr<std::vector<Xid>> Recover() {
    v1::XaRequest recover;
    recover.set_verb(v1::XaRequest::RECOVER);
    using Result = absl::StatusOr<std::vector<Xid>>;
    return sdk::Call<Result>(stream(), {v1::Command::kXa, recover}, [](const v1::Reply& reply) {
      if (reply.xa().code() == 0) return Result(RecoveredXids(reply));
      return Result(sdk::Failure(ErrorKind::kOther, reply.xa().detail()));
    });
  }

  void set_timeout(std::chrono::milliseconds timeout) {
    const std::lock_guard lock(mutex_);
    timeout_ = timeout;
  }

  std::optional<Xid> active() const {
    const std::lock_guard lock(mutex_);
    return active_;
  }

  void AddTraceContext(std::span<Message> messages) const {
    producer_.core_->AddTraceContext(messages);
  }

  absl::Status Add(v1::XaWorkRequest work) {
    const std::lock_guard lock(mutex_);
    return AddLocked(std::move(work));
  }

  absl::StatusOr<Pulled> Receive(const std::string& topic, const PullOptions& options) {
    ESCROW_RETURN_IF_ERROR(sdk::ValidatePull(group_, topic, options));
    std::optional<sdk::RequestId> id;
    auto pulled = sdk::Await<absl::StatusOr<Pulled>>([&](auto done) -> absl::Status {
      sdk::Request pull = sdk::PullCommand(group_, topic, options);
      pull.done = [done](const absl::StatusOr<v1::Reply*>& reply) {
        if (!reply.ok()) return done(reply.status());
        done(sdk::TakePulled(**reply));
      };
      const std::lock_guard lock(mutex_);
      ESCROW_RETURN_IF_ERROR(CheckActive());
      ESCROW_ASSIGN_OR_RETURN(id, stream().Submit(std::move(pull)));
      pulls_.insert(*id);
      return absl::OkStatus();
    });
    if (!id) return pulled;

    const std::lock_guard lock(mutex_);
    // Its branch has been ended meanwhile, and the next one must not get its messages.
    if (pulls_.erase(*id) == 0) {
      if (pulled.ok()) GiveBack(pulled->deliveries);
      return NoActiveBranch();
    }
    if (!pulled.ok() || pulled->deliveries.empty()) return pulled;
    ESCROW_ASSIGN_OR_RETURN(pulled->deliveries, Hold(std::move(pulled->deliveries)));
    return pulled;
  }

 private:
  sdk::Session& stream() const { return producer_.core_->session(); }

  // All that follow need `mutex_`.

  sdk::Request Command(v1::XaRequest::Verb verb, const Xid& xid, XaFlags flags) {
    v1::XaRequest call;
    call.set_id(producer_.core_->NextId());
    call.set_verb(verb);
    *call.mutable_xid() = XidToWire(xid);
    call.set_flags(static_cast<std::uint32_t>(flags));
    if (verb == v1::XaRequest::START) {
      call.set_timeout_ms(static_cast<std::uint32_t>(timeout_.count()));
    }
    return {v1::Command::kXa, call};
  }

  XaResult Ask(v1::XaRequest::Verb verb, const Xid& xid, XaFlags flags) {
    if (xid.global_id.size() > Xid::kMaxPartBytes || xid.qualifier.size() > Xid::kMaxPartBytes) {
      return {XaCode::kInvalid, "an Xid's global id and qualifier may take 64 bytes each"};
    }
    absl::StatusOr<XaResult> result = sdk::Call<absl::StatusOr<XaResult>>(
        stream(), Command(verb, xid, flags), [](const v1::Reply& reply) {
          return XaResult{static_cast<XaCode>(reply.xa().code()), reply.xa().detail()};
        });
    if (result.ok()) return *std::move(result);
    // Never XAER_RMERR, which would tell the manager that a prepared branch is gone.
    const bool invalid = KindOf(result.status()) == ErrorKind::kInvalidArgument;
    return {invalid ? XaCode::kInvalid : XaCode::kUnavailable,
            std::string(result.status().message())};
  }

  // After a failed start or end the broker may count this session as working in the branch, which
  // would bar the manager's rollback. If this is lost too, the branch's time-out does the same.
  void Abandon(const Xid& xid) {
    stream().Submit(Command(v1::XaRequest::END, xid, XaFlags::kFail)).IgnoreError();
  }

  void Leave(const Xid& xid) {
    if (active_ != xid) return;
    active_.reset();
    for (const sdk::RequestId pull : std::exchange(pulls_, {})) stream().Cancel(pull);
  }

  absl::Status CheckActive() const {
    if (!active_) return NoActiveBranch();
    if (!unconfirmed_.contains(*active_)) return absl::OkStatus();
    return sdk::Failure(ErrorKind::kConflict,
                        "the branch can only be rolled back, since the broker did not confirm a "
                        "send or receive; end it, and begin a new one");
  }

  absl::Status AddLocked(v1::XaWorkRequest work) {
    ESCROW_RETURN_IF_ERROR(CheckActive());
    if (work.messages().empty() && work.receipts().empty()) return absl::OkStatus();
    work.set_id(producer_.core_->NextId());
    *work.mutable_xid() = XidToWire(*active_);
    sdk::Request request(v1::Command::kXaWork, work);
    request.stages_messages = !work.messages().empty();
    auto status = sdk::Call<absl::Status>(stream(), std::move(request),
                                          [](const v1::Reply&) { return absl::OkStatus(); });
    // Another thread or session has rolled it back.
    if (KindOf(status) == ErrorKind::kTransactionNotFound) {
      return sdk::Failure(ErrorKind::kConflict, status.message());
    }
    if (!IsOutcomeUnknown(status)) return status;
    unconfirmed_.insert(*active_);
    return sdk::Failure(ErrorKind::kConflict,
                        absl::StrCat(CheckActive().message(), " [", status.message(), "]"));
  }

  // Gives exactly the deliveries that the branch now holds, lest its commit acknowledge a message
  // that the caller never saw. Those that have gone to another consumer are left out.
  absl::StatusOr<std::vector<Delivery>> Hold(std::vector<Delivery> deliveries) {
    absl::Status status = AddLocked(AcksOf(deliveries));
    if (status.ok()) return deliveries;
    std::vector<Delivery> held;
    std::span<Delivery> rest(deliveries);
    const auto can_go_on = [&] { return status.ok() || KindOf(status) == ErrorKind::kLeaseLost; };
    while (!rest.empty() && can_go_on()) {
      status = AddLocked(AcksOf(rest.first(1)));
      if (status.ok()) held.push_back(std::move(rest.front()));
      if (can_go_on()) rest = rest.subspan(1);
    }
    GiveBack(rest);
    const bool lost = KindOf(status) == ErrorKind::kConflict;
    if (lost || (held.empty() && !can_go_on())) return status;
    return held;
  }

  // If this is lost, the leases run out.
  void GiveBack(std::span<const Delivery> deliveries) {
    if (deliveries.empty()) return;
    std::vector<Receipt> receipts;
    for (const Delivery& delivery : deliveries) receipts.push_back(delivery.receipt());
    stream().Submit(sdk::GiveBackCommand(receipts)).IgnoreError();
  }

  Producer producer_;
  const std::string group_;

  // Held across each call to the broker, which recognizes a repeat of only the latest.
  mutable std::mutex mutex_;
  std::chrono::milliseconds timeout_;
  std::optional<Xid> active_;
  // The waiting pulls of the active branch.
  std::set<sdk::RequestId> pulls_;
  // Branches with an addition whose reply never came. They must not be ended with success.
  std::set<Xid> unconfirmed_;
};

absl::StatusOr<XaSession> XaSession::Connect(XaSessionOptions options) {
  ESCROW_RETURN_IF_ERROR(ValidateBranchTimeout(options.timeout));
  ESCROW_ASSIGN_OR_RETURN(Producer producer,
                          Producer::Connect({.brokers = std::move(options.brokers),
                                             .group = options.group,
                                             .connection = std::move(options.connection)}));
  return XaSession(std::make_unique<State>(std::move(producer), options));
}

XaSession::XaSession(std::unique_ptr<State> state) : state_(std::move(state)) {}

XaSession::XaSession(XaSession&& other) noexcept = default;

XaSession& XaSession::operator=(XaSession&& other) noexcept = default;

XaSession::~XaSession() = default;

XaResult XaSession::Start(const Xid& xid, XaFlags flags) { return state_->Start(xid, flags); }

XaResult XaSession::End(const Xid& xid, XaFlags flags) { return state_->End(xid, flags); }

XaResult XaSession::Prepare(const Xid& xid) { return state_->Settle(v1::XaRequest::PREPARE, xid); }

XaResult XaSession::Commit(const Xid& xid, XaFlags flags) {
  return state_->Settle(v1::XaRequest::COMMIT, xid, flags);
}

XaResult XaSession::Rollback(const Xid& xid) {
  return state_->Settle(v1::XaRequest::ROLLBACK, xid);
}

XaResult XaSession::Forget(const Xid& xid) { return state_->Settle(v1::XaRequest::FORGET, xid); }

absl::StatusOr<std::vector<Xid>> XaSession::Recover() { return state_->Recover(); }

absl::Status XaSession::SetTimeout(std::chrono::milliseconds timeout) {
  ESCROW_RETURN_IF_ERROR(ValidateBranchTimeout(timeout));
  state_->set_timeout(timeout);
  return absl::OkStatus();
}

std::optional<Xid> XaSession::active_branch() const { return state_->active(); }

absl::Status XaSession::Send(Message message) {
  std::vector<Message> messages;
  messages.push_back(std::move(message));
  return SendBatch(std::move(messages));
}

absl::Status XaSession::SendBatch(std::vector<Message> messages) {
  state_->AddTraceContext(messages);
  ESCROW_RETURN_IF_ERROR(sdk::ValidateMessages(messages).status());
  v1::XaWorkRequest work;
  for (Message& message : messages) sdk::MoveToWire(std::move(message), *work.add_messages());
  return state_->Add(std::move(work));
}

absl::StatusOr<Pulled> XaSession::Receive(const std::string& topic, const PullOptions& options) {
  return state_->Receive(topic, options);
}

absl::Status XaSession::Ack(std::span<const Receipt> receipts) {
  ESCROW_RETURN_IF_ERROR(sdk::ValidateReceipts(receipts));
  v1::XaWorkRequest work;
  for (const Receipt& receipt : receipts) work.add_receipts(receipt.token);
  return state_->Add(std::move(work));
}

}  // namespace escrow
