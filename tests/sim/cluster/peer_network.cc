#include "tests/sim/cluster/peer_network.h"

#include <algorithm>

namespace escrow::sim {
namespace {

constexpr Millis kRetransmission = 200ms;

}  // namespace

LinkId PeerNetwork::Dial(int from, int to) {
  const LinkId link{++dialled_};
  links_[link] = {End{.node = from, .state = End::kOpen}, End{.node = to}};
  return link;
}

void PeerNetwork::Send(int from, LinkId link, PeerMessage message) {
  if (!links_.contains(link)) return;
  const int side = SideOf(from, link);
  if (links_.at(link)[side].state != End::kOpen) return;
  if (message.has_rewind()) world_.Count("rewind");
  if (message.reseed() > 0) world_.Count("reseed after retention");
  if (message.has_forward()) world_.Count("forward");
  Post(link, side, std::move(message));
}

void PeerNetwork::Close(int from, LinkId link) {
  if (!links_.contains(link)) return;
  const int side = SideOf(from, link);
  if (std::exchange(links_.at(link)[side].state, End::kClosed) == End::kOpen)
    Post(link, side, std::nullopt);
}

void PeerNetwork::CloseAll(int node) {
  for (auto& [link, ends] : links_) {
    const End& end = ends[SideOf(node, link)];
    if (end.node == node && end.state == End::kOpen) Close(node, link);
  }
}

void PeerNetwork::PowerOff(int node) {
  powered_off_.insert(node);
  for (auto& [link, ends] : links_) {
    End& end = ends[SideOf(node, link)];
    if (end.node != node || end.state != End::kOpen) continue;
    end.state = End::kClosed;
    end.outgoing.resize(world_.random.Next() % (end.outgoing.size() + 1));
  }
}

void PeerNetwork::SlowDown(int from, int to, Millis duration) {
  slow_until_[{from, to}] = world_.now() + duration;
}

void PeerNetwork::BreakLinksOf(int node) {
  std::erase_if(links_, [&](const auto& entry) {
    const auto& [link, ends] = entry;
    if (ends[0].node != node && ends[1].node != node) return false;
    const End& far = ends[ends[0].node == node ? 1 : 0];
    if (far.state == End::kOpen)
      world_.After(0ms,
                   [id = link, socket = sockets_[far.node]] { socket->Receive(id, std::nullopt); });
    return true;
  });
}

Millis PeerNetwork::BlockedUntil(const End& from, const End& to) {
  const Millis now = world_.now();
  const Millis until = powered_off_.contains(to.node) ? now + 2 * kRetransmission : now;
  if (!world_.stormy) return until;
  return std::max({until, blocked_until_[{from.node, to.node}],
                   to.state == End::kUnreached ? dials_blocked_until_[to.node] : now});
}

void PeerNetwork::Block(int from, int to, Millis duration) {
  blocked_until_[{from, to}] = world_.now() + duration;
}

void PeerNetwork::BreakALink() {
  if (links_.empty()) return;
  world_.Count("broken link");
  const LinkId link = world_.random.Among(links_).first;
  const auto broken = links_.extract(link);
  for (const End& end : broken.mapped()) {
    if (end.state != End::kOpen) continue;
    world_.After(world_.random.UpTo(300ms),
                 [=, socket = sockets_[end.node]] { socket->Receive(link, std::nullopt); });
  }
}

void PeerNetwork::Post(LinkId link, int side, std::optional<PeerMessage> message) {
  End& end = links_.at(link)[side];
  auto place = end.outgoing.end();
  if (message && !cluster::IsBulk(*message)) {
    const auto is_bulk = [](const auto& queued) { return queued && cluster::IsBulk(*queued); };
    while (place != end.outgoing.begin() && is_bulk(*std::prev(place)) && world_.random.Percent(50))
      --place;
    if (place != end.outgoing.end()) world_.Count("bulk overtaken");
  }
  end.outgoing.insert(place, std::move(message));
  const bool lags = world_.stormy && world_.random.Percent(world_.scenario.network_faults) &&
                    world_.random.Percent(10);
  const bool is_slow =
      world_.stormy && world_.now() < slow_until_[{end.node, links_.at(link)[1 - side].node}];
  const Millis latency = is_slow ? 150ms : world_.scenario.latency;
  end.last_arrival =
      std::max(end.last_arrival, world_.now() + world_.random.UpTo(lags ? 1s : latency));
  world_.After(end.last_arrival - world_.now(), [=, this] { Arrive(link, side); });
}

// Each call takes the oldest message, whichever it was scheduled for.
void PeerNetwork::Arrive(LinkId link, int side) {
  const auto found = links_.find(link);
  if (found == links_.end() || found->second[side].outgoing.empty()) return;
  End& from = found->second[side];
  End& to = found->second[1 - side];
  if (const Millis left = BlockedUntil(from, to) - world_.now(); left > 0ms) {
    return world_.After(left + world_.random.UpTo(kRetransmission),
                        [=, this] { Arrive(link, side); });
  }
  std::optional<PeerMessage> message = std::move(from.outgoing.front());
  from.outgoing.pop_front();
  Socket& socket = *sockets_[to.node];
  if (to.state == End::kUnreached) to.state = socket.is_listening() ? End::kOpen : End::kClosed;
  const bool is_open = to.state == End::kOpen;
  if (!message) links_.erase(found);
  if (is_open) return socket.Receive(link, std::move(message));
  if (message && from.state == End::kOpen) Post(link, 1 - side, std::nullopt);
}

}  // namespace escrow::sim
