// The links between the nodes. Like TCP, they hold back what a partition stops. Only bulk can be
// overtaken.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>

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
  // The node's process has ended, and its peers are told.
  void CloseAll(int node);
  // Its last messages may be lost, and nothing answers for it until it is on again.
  void PowerOff(int node);
  void PowerOn(int node) { powered_off_.erase(node); }

  // Each in one direction.
  void Block(int from, int to, Millis duration);
  void SlowDown(int from, int to, Millis duration);
  // As a firewall before its port would. The node can still dial.
  void BlockDials(int to, Millis duration) { dials_blocked_until_[to] = world_.now() + duration; }
  void BreakALink();
  // Its peers see them close, and the node itself notices nothing.
  void BreakLinksOf(int node);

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
  Millis BlockedUntil(const End& from, const End& to);

  World& world_;
  std::vector<Socket*> sockets_;
  std::map<LinkId, Link> links_;
  std::uint64_t dialled_ = 0;
  std::map<std::pair<int, int>, Millis> blocked_until_;
  std::map<std::pair<int, int>, Millis> slow_until_;
  std::map<int, Millis> dials_blocked_until_;
  std::set<int> powered_off_;
};

}  // namespace escrow::sim
