// Where a new connection waits until its first byte says what it speaks.
#pragma once

#include <poll.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "broker/core/moment.h"

namespace escrow::host {

struct Connection {
  int listening_socket = -1;
  // Connected and non-blocking, with nothing read yet.
  int socket = -1;
  bool speaks_tls = false;
};

// Never blocks, so a peer that says nothing holds up nobody. It is closed after a time, or when its
// place is needed.
class Lobby {
 public:
  // Takes over the socket.
  using Handler = std::function<void(const Connection&)>;

  Lobby(std::size_t places, Handler handler) : places_(places), handler_(std::move(handler)) {}
  Lobby(const Lobby&) = delete;
  Lobby& operator=(const Lobby&) = delete;
  ~Lobby();

  void Enter(int listening_socket, int socket);

  // Adds the waiting sockets for a poll(), and gives its time-out.
  int Watch(std::vector<pollfd>& watched) const;
  // Takes what Watch() added, after the poll().
  void Attend(std::span<const pollfd> polled);

 private:
  struct Guest {
    Connection connection;
    core::Deadline leave_at;
  };

  // False if the peer is still silent.
  bool Dispatch(Connection connection);

  const std::size_t places_;
  const Handler handler_;
  // Oldest first.
  std::deque<Guest> guests_;
};

}  // namespace escrow::host
