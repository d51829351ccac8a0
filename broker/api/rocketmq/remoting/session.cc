#include "broker/api/rocketmq/remoting/session.h"

#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "broker/api/auth/signature.h"

namespace escrow::api::rocketmq::remoting {
namespace {

// That of RocketMQ 5.3.3. Clients ask it whether the broker has SQL filters.
constexpr std::int32_t kBrokerVersion = 479;
// Commands and tasks of one connection. Beyond that, its requests wait in the socket.
constexpr std::size_t kMaxUnfinished = 16'384;
constexpr std::size_t kMaxAccessKeyBytes = 512;
// The clock counts whole milliseconds, so this is at least one.
constexpr core::Millis kLongestHold(2);
constexpr std::size_t kMaxHeld = 64;

// The signature covers the other fields' values, in the order of their names, and then the body.
Claim ClaimOf(const Frame& request, std::int64_t now_ms) {
  auto fields = request.fields;
  std::ranges::sort(fields);
  // In the binary format, Java's client 4.9 writes a signed send's fields twice, and signs them
  // once.
  fields.erase(std::ranges::unique(fields).begin(), fields.end());
  // It covers no time.
  Claim claim{.is_rocketmq = true,
              .access_key = std::string(request.Field("AccessKey")),
              .signed_at_ms = now_ms};
  for (const auto& [name, value] : fields) {
    if (name != "Signature") absl::StrAppend(&claim.signed_text, value);
  }
  absl::StrAppend(&claim.signed_text, request.body);
  if (std::string mac; absl::Base64Unescape(request.Field("Signature"), &mac)) {
    claim.hex_signature = absl::BytesToHexString(mac);
  }
  return claim;
}

// Clients repeat a send after any of these but kIllegalMessage.
ReplyCode ReplyCodeFor(const Header& request, v1::Error::Code code) {
  const auto kind = static_cast<RequestCode>(request.code);
  const bool is_send =
      kind == RequestCode::kSend || kind == RequestCode::kSendV2 || kind == RequestCode::kSendBatch;
  switch (code) {
    case v1::Error::INVALID_ARGUMENT:
    case v1::Error::TOO_LARGE:
    case v1::Error::CONFLICT:
      return is_send ? ReplyCode::kIllegalMessage : ReplyCode::kSystemError;
    case v1::Error::TOPIC_NOT_FOUND:
      return ReplyCode::kNoSuchTopic;
    case v1::Error::GROUP_NOT_FOUND:
      return ReplyCode::kNoSuchGroup;
    case v1::Error::LIMIT_REACHED:
    case v1::Error::STORAGE_FULL:
    case v1::Error::RETRY_LATER:
      return ReplyCode::kUnavailable;
    case v1::Error::UNSUPPORTED:
      return ReplyCode::kUnsupported;
    case v1::Error::INVALID_FILTER:
      return ReplyCode::kBadFilter;
    case v1::Error::UNAUTHENTICATED:
    case v1::Error::PERMISSION_DENIED:
      return ReplyCode::kNoPermission;
    default:
      return ReplyCode::kSystemError;
  }
}

}  // namespace

Session::Session(DoorContext& door, ConnectionId connection, Socket& socket, FrameWriter& writer,
                 Task resume)
    : door_(door),
      connection_(connection),
      is_tls_(socket.is_tls()),
      writer_(writer),
      resume_(std::move(resume)),
      peer_(socket.PeerAddress()),
      address_(door.routes.client_address.value_or(socket.LocalAddress())),
      caller_{.client_id = absl::StrCat(peer_name_, "#", door.clock().wall_ms)} {}

Session::~Session() {
  if (is_open()) door_.sessions.Close(id_);
}

core::Refusal Session::Admit(const Frame& request) {
  format_ = request.format;
  if (!request.is_one_way()) SubmitHeld();
  const AuthPolicy& policy = door_.sessions.policy();
  const absl::string_view access_key = request.Field("AccessKey");
  const std::int64_t now_ms = policy.keys != nullptr ? door_.clock().wall_ms : 0;
  const absl::StatusOr<KeyRef> key =
      Verify(policy, policy.keys != nullptr ? ClaimOf(request, now_ms) : Claim(), is_tls_, now_ms);
  if (!key.ok()) {
    LOG_EVERY_T(WARNING, 10) << "Refused a request from " << peer_name_ << ": "
                             << key.status().message();
    return core::Refuse(v1::Error::UNAUTHENTICATED, key.status().message());
  }
  if (access_key != caller_.access_key) {
    if (is_open() && *key != nullptr) {
      return core::Refuse(v1::Error::UNAUTHENTICATED,
                          "the connection belongs to another access key; give each client that has "
                          "a key of its own an instance name of its own");
    }
    caller_.access_key = std::string(access_key.substr(0, kMaxAccessKeyBytes));
  }
  if (!is_open()) {
    id_ = door_.sessions.Open(*this, peer_name_, *key);
    caller_.verified_key = *key;
  }
  // No limit on connections may shed a decision, which can come over a new one. And a client may
  // keep another just for its name server.
  const auto kind = static_cast<RequestCode>(request.code);
  if (use_ || kind == RequestCode::kEndTransaction || kind == RequestCode::kRoute) {
    return core::kAccepted;
  }
  if (core::Refusal refusal = door_.sessions.AdmitStream(id_)) return refusal;
  use_.emplace("tcp:" + peer_name_);
  return core::kAccepted;
}

bool Session::HasRoom() {
  if (!is_open()) return true;
  if (is_gathering_ || pending_.size() + tasks_.size() >= kMaxUnfinished) return false;
  if (deferred_.empty() && door_.sessions.service().HasRoom(id_)) return true;
  WaitForRoom();
  return false;
}

void Session::WaitForRoom() {
  if (!std::exchange(is_waiting_for_room_, true)) door_.sessions.WaitForRoom(id_);
}

void Session::Execute(v1::Command& command, OnReply on_reply) {
  command.set_request_id(++commands_);
  pending_.emplace(commands_, std::move(on_reply));
  SubmitHeld();
  Submit(command);
}

void Session::ExecuteWithNext(v1::Command& command, OnReply on_reply) {
  if (has_input_ended_ || held_.size() == kMaxHeld) return Execute(command, std::move(on_reply));
  command.set_request_id(++commands_);
  pending_.emplace(commands_, std::move(on_reply));
  if (held_.empty()) {
    held_until_ = door_.clock().steady + kLongestHold;
    door_.alarms.emplace(held_until_, connection_);
  }
  held_.push_back(std::move(command));
}

void Session::SubmitHeld() {
  for (v1::Command& command : std::exchange(held_, {})) Submit(command);
}

void Session::Submit(v1::Command& command) {
  if (!is_receiving_ && deferred_.empty()) return door_.sessions.Execute(id_, command, peer_name_);
  deferred_.push_back(std::move(command));
  WaitForRoom();
}

void Session::ExecuteAlone(v1::Command& command, OnReply on_reply) {
  is_gathering_ = true;
  Execute(command, [this, then = std::move(on_reply)](v1::Reply& reply) mutable {
    is_gathering_ = false;
    Wake();
    then(reply);
  });
}

void Session::Resume() {
  is_waiting_for_room_ = false;
  while (!deferred_.empty()) {
    v1::Command command = std::move(deferred_.front());
    deferred_.pop_front();
    door_.sessions.Execute(id_, command, peer_name_);
  }
  resume_();
}

void Session::Receive(Effect&& effect) {
  auto& reply = std::get<v1::Reply>(effect.message);
  if (has_input_ended_ || pending_.size() + tasks_.size() >= kMaxUnfinished) Wake();
  if (auto pending = pending_.extract(reply.request_id())) {
    const bool was_receiving = std::exchange(is_receiving_, true);
    pending.mapped()(reply);
    is_receiving_ = was_receiving;
  }
  writer_.Charge(id_, effect.charged_bytes);
}

void Session::Sever(const std::string& reason) {
  deferred_.clear();
  held_.clear();
  const bool was_receiving = std::exchange(is_receiving_, true);
  for (auto& [request_id, on_reply] : std::exchange(pending_, {})) {
    v1::Reply reply;
    *reply.mutable_error() = core::Refuse(v1::Error::RETRY_LATER, reason);
    on_reply(reply);
  }
  is_receiving_ = was_receiving;
  Wake();
}

void Session::After(core::Millis delay, Task task) {
  const core::Deadline due = door_.clock().steady + delay;
  tasks_.emplace(due, std::move(task));
  door_.alarms.emplace(due, connection_);
}

void Session::RunDueTasks() {
  is_woken_ = false;
  if (tasks_.empty() && held_.empty()) return;
  const core::Deadline now = door_.clock().steady;
  if (held_until_ <= now) SubmitHeld();
  while (!tasks_.empty() && tasks_.begin()->first <= now) tasks_.extract(tasks_.begin()).mapped()();
}

void Session::Wake() {
  if (!std::exchange(is_woken_, true)) door_.ready.push_back(connection_);
}

void Session::Reply(const Header& request, ReplyCode code, absl::string_view remark, Fields fields,
                    absl::string_view body) {
  if (request.is_one_way()) return;
  const Header header{request.format, static_cast<std::int32_t>(code), request.opaque,
                      Header::kReply, kBrokerVersion};
  writer_.Write(header, remark, fields, body);
}

void Session::Refuse(const Header& request, const v1::Error& error) {
  const auto kind = static_cast<RequestCode>(request.code);
  // RocketMQ 5.0.0's. Earlier clients take any refusal of this request for "the group has no
  // offset", and skip the backlog.
  constexpr std::int32_t kFirstToTellRefusals = 413;
  // What every release of Go's client gives. Up to 2.1.2, it takes any reply to a send-back for a
  // success, and commits past the message.
  constexpr std::int32_t kGoVersion = 317;
  const bool would_skip =
      (kind == RequestCode::kQueryOffset && request.version < kFirstToTellRefusals) ||
      (kind == RequestCode::kSendBack && request.version <= kGoVersion);
  if (would_skip || request.is_one_way()) {
    LOG_EVERY_T(WARNING, 10) << "Refused request " << request.code << " of RocketMQ client "
                             << caller_.DisplayName()
                             << ", which cannot be told: " << error.message();
  }
  would_skip ? Drop() : Reply(request, ReplyCodeFor(request, error.code()), error.message());
}

void Session::Notify(RequestCode code, Fields fields, absl::string_view body) {
  const Header header{format_, static_cast<std::int32_t>(code),
                      static_cast<std::int32_t>(++notices_), Header::kOneWay, kBrokerVersion};
  writer_.Write(header, "", fields, body);
}

void Session::EndInput() {
  SubmitHeld();
  has_input_ended_ = true;
  if (is_open()) door_.sessions.service().EndInput(id_);
  Wake();
}

void Session::DropIfStalled() {
  if (writer_.IsStalled()) Drop();
}

void Session::Drop() {
  writer_.Break();
  Wake();
}

}  // namespace escrow::api::rocketmq::remoting
