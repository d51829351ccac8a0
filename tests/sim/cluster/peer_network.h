// The links between the nodes. Like TCP, they hold back what a partition stops, and keep its order.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>

#include "broker/cluster/ports.h"
#include "tests/sim/world.h"

namespace escrow::sim {

using cluster::LinkId;
using cluster::peers::PeerMessage;

// Both ends know a link by the same id.
class PeerNetwork {
 public:
  class Socket {
   public:
    virtual ~Socket() = default;

    virtual bool is_listening() const = 0;
    // Without a message, the link has closed.
    virtual void Receive(LinkId link, std::optional<PeerMessage> message) = 0;
  };

  explicit PeerNetwork(World& world) : world_(world) {}

  // Nodes are numbered in the order of these calls.
  void Plug(Socket& socket) { sockets_.push_back(&socket); }

  LinkId Dial(int from, int to);
  void Send(int from, LinkId link, PeerMessage message);
  void Close(int from, LinkId link);
  // The node's process has ended. Its last messages may be lost, and its peers may not be told.
  void CloseAll(int node);

  // In one direction.
  void Block(int from, int to, Millis duration);
  void BreakALink();

 private:
  struct End {
    int node = 0;
    enum : std::uint8_t { kUnreached, kOpen, kClosed } state = kUnreached;
    // On their way from here. An empty one tells of the closing.
    std::deque<std::optional<PeerMessage>> outgoing;
    Millis last_arrival{};
  };
  using Link = std::array<End, 2>;

  int SideOf(int node, LinkId link) const { return links_.at(link)[0].node == node ? 0 : 1; }
  void Post(LinkId link, int side, std::optional<PeerMessage> message);
  void Arrive(LinkId link, int side);

  World& world_;
  std::vector<Socket*> sockets_;
  std::map<LinkId, Link> links_;
  std::uint64_t dialled_ = 0;
  std::map<std::pair<int, int>, Millis> blocked_until_;
};

}  // namespace escrow::sim
