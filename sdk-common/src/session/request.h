// A command on its way to the broker, encoded once however often it is sent.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "escrow/v1/broker.pb.h"

namespace escrow::sdk {

using Clock = std::chrono::steady_clock;

inline constexpr Clock::time_point kNever = Clock::time_point::max();

enum class RequestId : std::uint64_t {};

// Gets a reply of the request's own type, which it may take strings from, or the failure.
using ReplyCallback = absl::AnyInvocable<void(absl::StatusOr<v1::Reply*>)>;

struct Request {
  // `body` is the field of v1::Command that `request_case` names.
  Request(v1::Command::RequestCase request_case, const google::protobuf::MessageLite& body,
          ReplyCallback on_reply = nullptr)
      : type(request_case), encoded(body.SerializeAsString()), done(std::move(on_reply)) {}

  // Requests that carry messages give way to everything else.
  bool starts_work() const {
    return type == v1::Command::kSend || type == v1::Command::kPrepare || stages_messages;
  }

  // The most that `AppendTo` adds.
  std::size_t frame_bytes() const { return encoded.size() + kMaxEnvelopeBytes; }

  // Adds the command to an encoded v1::ClientFrame. `after` is for one that starts work.
  void AppendTo(std::string& frame, RequestId id, RequestId after = {}) const;

  static constexpr std::size_t kMaxEnvelopeBytes = 40;

  v1::Command::RequestCase type;
  std::string encoded;
  // May be null.
  ReplyCallback done;
  // When its time-out began, if that was before it was submitted.
  Clock::time_point started_at;
  // How long the broker may sit on it, on top of the time-out.
  std::chrono::milliseconds wait{0};
  bool stages_messages = false;
  // A session that closes does not wait for a stream to carry it.
  bool is_dispensable = false;
};

// Sets `alone` in an encoded v1::ClientFrame.
void MarkAlone(std::string& frame);

}  // namespace escrow::sdk
