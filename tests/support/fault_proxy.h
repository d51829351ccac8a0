#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "tests/support/loopback.h"

namespace escrow::testing {

// A TCP proxy on loopback that loses and delays what a real network would. Thread-safe; a change
// applies to every byte that the proxy has not passed on by the time the call returns.
//
// To lose a reply: DiscardReplies(), send, wait until the broker shows the effect, Cut(), Heal().
class FaultProxy {
 public:
  // `target` is the broker's address. Of several, parted by commas, each connection goes to the
  // first that takes it, as with a load balancer.
  explicit FaultProxy(std::string target);
  FaultProxy(const FaultProxy&) = delete;
  FaultProxy& operator=(const FaultProxy&) = delete;
  ~FaultProxy();

  // What clients connect to.
  const std::string& address() const { return port_.address(); }

  // Keeps the broker's bytes back until `Heal`.
  void HoldReplies();
  // Throws the broker's bytes away. A connection that lost some stays silent until it is cut.
  void DiscardReplies();
  // Keeps the clients' bytes back until `Heal`.
  void HoldRequests();
  // Each ends the fault in one direction only.
  void PassReplies();
  void PassRequests();
  // Closes new connections at once, until `Heal`.
  void RefuseConnections();
  // Closes all open connections. What was held back is lost.
  void Cut();
  // Ends all faults, and passes on what was held back.
  void Heal();

  // Connections passed on to the broker so far.
  std::size_t connections() const;
  // Bytes that are being held back now, and bytes discarded so far.
  std::size_t held_bytes() const;
  std::size_t discarded_bytes() const;

 private:
  enum class Flow : std::uint8_t { kPass, kHold, kDiscard };

  // One side of a connection, with the bytes that came from it.
  struct End {
    Descriptor socket;
    std::string received;
    bool closed = false;
    bool lost_bytes = false;
  };
  struct Link {
    End client;
    End broker;
  };

  void Serve(const std::stop_token& stop);
  void AwaitTraffic();
  void Accept();
  // Returns false once the connection is over.
  bool Relay(End& from, End& to, Flow flow);

  const std::string target_;
  const ReservedPort port_;

  mutable std::mutex mutex_;
  std::list<Link> links_;
  Flow requests_ = Flow::kPass;
  Flow replies_ = Flow::kPass;
  bool refusing_ = false;
  std::size_t connections_ = 0;
  std::size_t discarded_bytes_ = 0;

  std::jthread thread_;
};

}  // namespace escrow::testing
