// A connection's session of the core: who the client is, the commands that await their replies, and
// what is to be done later.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "broker/api/connection_use.h"
#include "broker/api/rocketmq/common/caller.h"
#include "broker/api/rocketmq/remoting/door_context.h"
#include "broker/api/rocketmq/remoting/net/frame_writer.h"
#include "broker/api/rocketmq/remoting/wire/record.h"
#include "common/remoting/codes.h"

namespace escrow::api::rocketmq::remoting {

// What it is given to call later is never called after its end, so that may refer to the
// connection.
class Session final : public Endpoint {
 public:
  using OnReply = absl::AnyInvocable<void(v1::Reply& reply)>;
  using Task = absl::AnyInvocable<void()>;

  // `resume` serves the requests that have waited for room.
  Session(DoorContext& door, ConnectionId connection, Socket& socket, FrameWriter& writer,
          Task resume);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override;

  // Verifies the request's signature. The first that passes opens the session, for its key alone.
  core::Refusal Admit(const Frame& request);
  bool is_open() const { return id_ != SessionId{}; }
  // If not, the connection is run again once that may have changed.
  bool HasRoom();
  // Counts what the connection keeps of its requests, in place of the last count.
  bool Hold(std::size_t bytes) { return door_.sessions.Hold(id_, bytes, /*is_new_work=*/true); }

  // Commands take effect in the order of these calls. If the leader is lost, the reply is
  // RETRY_LATER.
  void Execute(v1::Command& command, OnReply on_reply);
  // For a write that nobody waits for. It is held until the connection's next request, so that the
  // two share one sync and that one need not wait for two, but for at most 2 ms.
  void ExecuteWithNext(v1::Command& command, OnReply on_reply);
  // For a step of a request that gathers a long reply: no other is read until it is answered.
  void ExecuteAlone(v1::Command& command, OnReply on_reply);
  void After(core::Millis delay, Task task);
  void RunDueTasks();
  // Has the connection run before the next step.
  void Wake();

  // These send nothing for a one-way request.
  void Reply(const Header& request, ReplyCode code, absl::string_view remark, Fields fields = {},
             absl::string_view body = "");
  void ReplyOk(const Header& request, Fields fields = {}, absl::string_view body = "") {
    Reply(request, ReplyCode::kOk, "", fields, body);
  }
  void Refuse(const Header& request, const v1::Error& error);
  // A one-way request to the client.
  void Notify(RequestCode code, Fields fields, absl::string_view body = "");

  // No more requests will come. Commands that wait end at once.
  void EndInput();
  bool has_input_ended() const { return has_input_ended_; }
  bool is_idle() const { return pending_.empty() && tasks_.empty(); }

  DoorContext& door() { return door_; }
  ConnectionId connection() const { return connection_; }
  FrameWriter& writer() { return writer_; }
  // Until a heartbeat gives the client's id, it has one that is made up for the connection.
  Caller& caller() { return caller_; }
  const Address& peer() const { return peer_; }
  // Where the client is to find the broker.
  const Address& address() const { return address_; }
  const StoreHost& store_host() const { return store_host_; }

  void Receive(Effect&& effect) override;
  void Resume() override;
  void DropIfStalled() override;
  // Closes the socket. One-way requests that have arrived are still served.
  void Drop() override;
  void Sever(const std::string& reason) override;
  void Revoke() override { Drop(); }

 private:
  void WaitForRoom();
  void Submit(v1::Command& command);
  void SubmitHeld();

  DoorContext& door_;
  const ConnectionId connection_;
  const bool is_tls_;
  FrameWriter& writer_;
  Task resume_;
  const Address peer_;
  const std::string peer_name_ = peer_.ToString();
  const Address address_;
  const StoreHost store_host_ = StoreHost::Of(address_.host, address_.port);
  Caller caller_;
  SessionId id_{};
  // Set once it counts as a stream.
  std::optional<ConnectionUse> use_;
  // That of the client's latest request.
  Format format_ = Format::kJson;
  std::uint32_t notices_ = 0;

  std::uint64_t commands_ = 0;
  absl::flat_hash_map<std::uint64_t, OnReply> pending_;
  // The core cannot take a command while it delivers a reply, so those that replies give rise to
  // wait here.
  std::deque<v1::Command> deferred_;
  // See ExecuteWithNext().
  std::vector<v1::Command> held_;
  core::Deadline held_until_;
  std::multimap<core::Deadline, Task> tasks_;
  bool is_gathering_ = false;
  bool is_receiving_ = false;
  bool is_waiting_for_room_ = false;
  bool is_woken_ = false;
  bool has_input_ended_ = false;
};

}  // namespace escrow::api::rocketmq::remoting
