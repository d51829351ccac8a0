// Where a new connection waits until its first bytes say what it speaks.
#pragma once

#include <poll.h>

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "broker/api/front_door.h"
#include "broker/core/base/time.h"

namespace escrow::host {

// Never blocks, so a peer that says nothing holds up nobody. It is closed after a time, or when its
// place is needed.
class ProtocolSniffer {
 public:
  // True if it has taken over the socket, which is closed otherwise.
  using Handler = std::function<bool(const api::Connection&)>;

  ProtocolSniffer(std::size_t capacity, Handler handler)
      : capacity_(capacity), handler_(std::move(handler)) {}
  ProtocolSniffer(const ProtocolSniffer&) = delete;
  ProtocolSniffer& operator=(const ProtocolSniffer&) = delete;
  ~ProtocolSniffer();

  void Add(int listening_socket, int socket);

  // Adds the waiting sockets for a poll(), and gives its time-out.
  int Watch(std::vector<pollfd>& watched) const;
  // Takes what Watch() added, after the poll().
  void OnPolled(std::span<const pollfd> polled);

 private:
  struct Pending {
    api::Connection connection;
    core::Deadline close_at;
  };

  // False if the peer has yet to say enough.
  bool Dispatch(api::Connection connection);

  const std::size_t capacity_;
  const Handler handler_;
  // Oldest first.
  std::deque<Pending> pending_;
};

}  // namespace escrow::host
