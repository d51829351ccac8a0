// The frames that are on their way to one client.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "broker/api/rocketmq/remoting/net/socket.h"
#include "broker/api/session_table.h"
#include "common/remoting/frame.h"

namespace escrow::api::rocketmq::remoting {

// Gathers them, so that all of one step leave in one system call.
class FrameWriter {
 public:
  // `request_flush` brings about a call of Flush().
  FrameWriter(Socket& socket, SessionTable& sessions, std::function<void()> request_flush)
      : socket_(socket), sessions_(sessions), request_flush_(std::move(request_flush)) {}

  void Write(const Header& header, absl::string_view remark, Fields fields, absl::string_view body);
  // Reports the bytes as sent, once all that has been written so far has left.
  void Charge(SessionId session, std::size_t bytes);
  // Before the session is closed.
  void ForgetCharges(SessionId session);

  void RequestFlush();
  void Flush();
  // Nothing is sent from now on.
  void Break();

  bool is_broken() const { return is_broken_; }
  bool is_empty() const { return left_ == written_; }
  // It holds much that the core's limits on unread replies do not count.
  bool is_overfull() const;
  // Whether it has had bytes to send since the previous call, and none has left.
  bool IsStalled();

 private:
  struct Charged {
    std::uint64_t until = 0;
    SessionId session{};
    std::size_t bytes = 0;
  };

  Socket& socket_;
  SessionTable& sessions_;
  const std::function<void()> request_flush_;
  // Ends with what has not left.
  std::string buffer_;
  // Counts of all bytes ever.
  std::uint64_t written_ = 0;
  std::uint64_t left_ = 0;
  std::vector<Charged> charges_;
  std::size_t charged_bytes_ = 0;
  bool has_requested_flush_ = false;
  bool is_broken_ = false;
  bool was_blocked_ = false;
};

}  // namespace escrow::api::rocketmq::remoting
