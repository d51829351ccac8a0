#include "producer-sdk/src/producer_core.h"

#include <unistd.h>

#include <array>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/utf8.h"
#include "producer-sdk/src/running_transactions.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/validate.h"
#include "sdk-common/src/wire.h"

namespace escrow::sdk {
namespace {

constexpr std::size_t kMaxDetailBytes = 256;
constexpr std::size_t kMaxIdBytes = 256;
constexpr std::size_t kMaxHostBytes = 100;

std::string HostAndPid() {
  std::array<char, 256> host{};
  const bool named = gethostname(host.data(), host.size() - 1) == 0;
  return absl::StrCat(TruncateUtf8(named ? host.data() : "unknown", kMaxHostBytes), ":", getpid());
}

v1::RegisterRequest RegistrationOf(const ProducerOptions& options) {
  const std::string& name = options.connection.client_name;
  v1::RegisterRequest registration;
  registration.set_group(options.group);
  registration.set_transactional_id(options.transactional_id);
  registration.set_client_name(name.empty() ? HostAndPid() : name);
  registration.set_max_checks_in_flight(options.max_checks_in_flight);
  return registration;
}

std::string MakeUpProducerId() {
  std::random_device random;
  return absl::StrCat(
      absl::Hex(std::uniform_int_distribution<std::uint64_t>()(random), absl::kZeroPad16));
}

v1::Outcome OutcomeOf(const Verdict& verdict) {
  if (verdict.kind == Verdict::Kind::kUnknown) return v1::OUTCOME_UNSPECIFIED;
  return verdict.kind == Verdict::Kind::kCommit ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK;
}

}  // namespace

ProducerCore::ProducerCore(ProducerOptions options)
    : registration_(RegistrationOf(options)),
      trace_context_(options.connection.trace_context),
      made_up_id_(MakeUpProducerId()),
      buffer_(options.max_buffered_requests, options.max_buffered_bytes),
      router_(std::move(options.on_check)),
      checks_([this](const Check& check) { return router_.Answer(check); },
              options.max_checks_in_flight,
              [this](const std::string& id, const Verdict& verdict) { Answer(id, verdict); }),
      session_(std::move(options.brokers), std::move(options.connection), SessionHooks()) {}

void ProducerCore::AddTraceContext(std::span<Message> messages) const {
  if (!trace_context_) return;
  const TraceContext context = trace_context_();
  if (context.traceparent.empty()) return;
  for (Message& message : messages) {
    if (!message.properties.emplace(TraceContext::kParent, context.traceparent).second) continue;
    const bool has_state =
        !context.tracestate.empty() &&
        message.properties.emplace(TraceContext::kState, context.tracestate).second;
    // Tracing must not fail a send.
    if (ValidateMessages({&message, 1}).ok()) continue;
    message.properties.erase(TraceContext::kParent);
    if (has_state) message.properties.erase(TraceContext::kState);
  }
}

absl::Status ProducerCore::Send(std::span<Message> messages, WhenFull when_full,
                                Completion<Sent> done) {
  ESCROW_ASSIGN_OR_RETURN(Admission admission, Admit(messages, when_full));
  v1::SendRequest send;
  send.set_id(admission.id);
  for (Message& message : messages) MoveToWire(std::move(message), *send.add_messages());

  auto on_reply = [this, id = std::move(admission.id), bytes = admission.bytes,
                   done = std::move(done)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    buffer_.Release(bytes);
    if (!done) return;
    if (!reply.ok()) return done(WithId(reply.status(), id));
    done(Sent{.id = std::move(id),
              .placements = TakeFromWire(*(*reply)->mutable_send()->mutable_placements())});
  };
  return SubmitAdmitted(Request(v1::Command::kSend, send, std::move(on_reply)), admission.bytes,
                        admission.started_at);
}

absl::Status ProducerCore::Prepare(std::span<Message> messages, const PrepareOptions& options,
                                   WhenFull when_full, Completion<Prepared> done) {
  ESCROW_RETURN_IF_ERROR(ValidateDuration("check_after", options.check_after, {}, kMaxCheckAfter));
  ESCROW_ASSIGN_OR_RETURN(Admission admission, Admit(messages, when_full));
  v1::PrepareRequest prepare;
  prepare.set_id(admission.id);
  prepare.set_check_after_ms(static_cast<std::uint32_t>(options.check_after.count()));
  for (Message& message : messages) MoveToWire(std::move(message), *prepare.add_messages());

  // The handle holds off checks from now on, since one may overtake a reply that was lost.
  auto on_reply = [this, half = Prepared(shared_from_this(), std::move(admission.id)),
                   bytes = admission.bytes,
                   done = std::move(done)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    buffer_.Release(bytes);
    if (!done) return;
    if (!reply.ok()) return done(WithId(reply.status(), half.id()));
    done(std::move(half));
  };
  return SubmitAdmitted(Request(v1::Command::kPrepare, prepare, std::move(on_reply)),
                        admission.bytes, admission.started_at);
}

absl::Status ProducerCore::Decide(const std::string& id, bool commit, Completion<Decided> done) {
  ESCROW_RETURN_IF_ERROR(ValidateText("the transaction id", id, kMaxIdBytes));
  v1::DecideRequest decide;
  decide.set_id(id);
  decide.set_outcome(commit ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK);

  Request request(v1::Command::kDecide, decide);
  request.done = [id = std::move(*decide.mutable_id()), commit,
                  done = std::move(done)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    if (!done) return;
    if (!reply.ok()) return done(WithId(reply.status(), id));
    v1::DecideResponse& response = *(*reply)->mutable_decide();
    done(Decided{.id = std::move(id),
                 .committed = commit,
                 .repeated = response.repeated(),
                 .placements = TakeFromWire(*response.mutable_placements())});
  };
  const absl::StatusOr<RequestId> submitted = session_.Submit(std::move(request));
  return submitted.ok() ? absl::OkStatus() : WithId(submitted.status(), id);
}

void ProducerCore::DecideUnawaited(const std::string& id, bool commit) {
  v1::DecideRequest decide;
  decide.set_id(id);
  decide.set_outcome(commit ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK);
  Request request(v1::Command::kDecide, decide);
  request.is_dispensable = true;
  session_.Submit(std::move(request)).IgnoreError();
}

absl::Status ProducerCore::Recall(const std::string& message_id,
                                  absl::AnyInvocable<void(absl::Status)> done) {
  ESCROW_RETURN_IF_ERROR(ValidateText("the message id", message_id, kMaxIdBytes));
  v1::RecallRequest recall;
  recall.set_message_id(message_id);
  auto on_reply = [done = std::move(done)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    done(reply.status());
  };
  return session_.Submit(Request(v1::Command::kRecall, recall, std::move(on_reply))).status();
}

absl::Status ProducerCore::AddGuard(const std::string& database_id, CheckCallback answer) {
  ESCROW_RETURN_IF_ERROR(router_.AddGuard(database_id, std::move(answer)));
  session_.RepeatHandshake();
  return absl::OkStatus();
}

void ProducerCore::RemoveGuard(const std::string& database_id) {
  router_.RemoveGuard(database_id);
  session_.RepeatHandshake();
}

std::future<absl::Status> ProducerCore::PrepareGuarded(const v1::PrepareRequest& request,
                                                       std::size_t bytes,
                                                       std::chrono::milliseconds timeout) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> prepared = promise->get_future();
  const auto on_reply = [this, bytes, promise](const absl::StatusOr<v1::Reply*>& reply) {
    buffer_.Release(bytes);
    promise->set_value(reply.status());
  };
  const Clock::time_point deadline = Clock::now() + timeout;
  absl::Status queued = buffer_.Reserve(bytes, deadline);
  if (queued.ok()) {
    queued = SubmitAdmitted(Request(v1::Command::kPrepare, request, on_reply), bytes,
                            deadline - session_.request_timeout());
  }
  if (!queued.ok()) promise->set_value(queued);
  return prepared;
}

std::future<absl::StatusOr<std::uint64_t>> ProducerCore::Ping(RequestId& id) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::uint64_t>>>();
  std::future<absl::StatusOr<std::uint64_t>> op_offset = promise->get_future();
  const auto on_reply = [promise](const absl::StatusOr<v1::Reply*>& reply) {
    if (!reply.ok()) return promise->set_value(reply.status());
    promise->set_value((*reply)->find_undecided().op_offset());
  };
  const absl::StatusOr<RequestId> queued =
      session_.Submit(Request(v1::Command::kFindUndecided, v1::FindUndecidedRequest(), on_reply));
  if (!queued.ok()) promise->set_value(queued.status());
  id = queued.value_or(RequestId{});
  return op_offset;
}

absl::Status ProducerCore::FindUndecided(const std::vector<std::string>& ids,
                                         Completion<std::vector<std::string>> done) {
  v1::FindUndecidedRequest find;
  for (const std::string& id : ids) {
    ESCROW_RETURN_IF_ERROR(ValidateText("the transaction id", id, kMaxIdBytes));
    find.add_ids(id);
  }
  auto on_reply = [done = std::move(done)](const absl::StatusOr<v1::Reply*>& reply) mutable {
    if (!reply.ok()) return done(reply.status());
    const auto& found = (*reply)->find_undecided().ids();
    done(std::vector<std::string>(found.begin(), found.end()));
  };
  return session_.Submit(Request(v1::Command::kFindUndecided, find, std::move(on_reply))).status();
}

absl::Status ProducerCore::Close(std::chrono::milliseconds timeout) {
  ESCROW_RETURN_IF_ERROR(RefuseOnIoThread());
  if (checks_.OwnsThisThread()) {
    return Failure(ErrorKind::kWouldDeadlock,
                   "a check callback cannot close its producer; close it from another thread");
  }
  const std::lock_guard lock(close_mutex_);
  buffer_.Close();
  checks_.Close();
  return session_.Close(CloseDeadline(timeout));
}

absl::StatusOr<ProducerCore::Admission> ProducerCore::Admit(std::span<Message> messages,
                                                            WhenFull when_full) {
  AddTraceContext(messages);
  ESCROW_ASSIGN_OR_RETURN(const std::size_t bytes, ValidateMessages(messages));
  Clock::time_point started_at;
  if (when_full == WhenFull::kWait) {
    started_at = Clock::now();
    ESCROW_RETURN_IF_ERROR(buffer_.Reserve(bytes, started_at + session_.request_timeout()));
  } else {
    ESCROW_RETURN_IF_ERROR(buffer_.TryReserve(bytes));
  }
  // The id is taken last: the broker refuses one that has fallen too far behind its successors.
  std::string id = NextId();
  if (id.starts_with(made_up_id_)) {
    buffer_.Release(bytes);
    return Failure(ErrorKind::kUnavailable,
                   "no broker has answered this producer yet; it is safe to try again");
  }
  return Admission{.id = std::move(id), .bytes = bytes, .started_at = started_at};
}

absl::Status ProducerCore::SubmitAdmitted(Request request, std::size_t bytes,
                                          Clock::time_point started_at) {
  request.started_at = started_at;
  const absl::StatusOr<RequestId> submitted = session_.Submit(std::move(request));
  if (!submitted.ok()) buffer_.Release(bytes);
  return submitted.status();
}

std::string ProducerCore::NextId() {
  const std::lock_guard lock(identity_mutex_);
  return absl::StrCat(producer_id_.empty() ? made_up_id_ : producer_id_, "-", ++last_sequence_);
}

Session::Hooks ProducerCore::SessionHooks() {
  return {.handshake = [this] { return Registration(); },
          .on_handshake =
              [this](const v1::Reply& reply) {
                TakeProducerId(reply.register_producer().producer_id());
              },
          .on_check = [this](v1::Check& check) { TakeCheck(check); }};
}

Request ProducerCore::Registration() {
  v1::RegisterRequest registration = registration_;
  const v1::RegisterRequest::Scope& scope = *registration.mutable_scope() = router_.Scope();
  if (!scope.unguarded() && scope.guards().empty()) registration.set_max_checks_in_flight(0);
  const std::lock_guard lock(identity_mutex_);
  registration.set_producer_id(producer_id_);
  return {v1::Command::kRegisterProducer, registration};
}

void ProducerCore::TakeProducerId(const std::string& producer_id) {
  const std::lock_guard lock(identity_mutex_);
  if (producer_id == producer_id_) return;
  producer_id_ = producer_id;
  last_sequence_ = 0;
}

void ProducerCore::TakeCheck(v1::Check& wire) {
  if (RunningTransactions::InThisProcess().Contains(wire.id())) {
    return Answer(wire.id(), Unknown("its local work is still running"), /*running=*/true);
  }
  Check check{.id = wire.id(),
              .attempt = wire.attempt(),
              .prepared_at = TimeFromWire(wire.prepared_at_ms())};
  for (v1::StoredMessage& message : *wire.mutable_messages()) {
    check.database_id = message.guard();
    check.messages.push_back(TakeFromWire(message));
  }
  checks_.Ask(std::move(check));
}

void ProducerCore::Answer(const std::string& id, const Verdict& verdict, bool running) {
  v1::AnswerRequest answer;
  answer.set_id(id);
  answer.set_outcome(OutcomeOf(verdict));
  answer.set_detail(TruncateUtf8(verdict.detail, kMaxDetailBytes));
  answer.set_running(running);
  // The broker asks again if the answer is lost, and records a conflict if it is refused.
  session_.Submit(Request(v1::Command::kAnswer, answer)).IgnoreError();
}

}  // namespace escrow::sdk
