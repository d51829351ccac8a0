// A connection to RabbitMQ on loopback, and what the comparison says over it.
#pragma once

#include <amqp.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace escrow::bench {

// For one thread at a time. There is one queue, a durable classic one.
class AmqpLink {
 public:
  struct Event {
    enum class Kind : std::uint8_t { kCommitted, kDelivered, kConfirmed };

    Kind kind = Kind::kCommitted;
    amqp_channel_t channel = 0;
    std::uint64_t delivery_tag = 0;
    // A confirm may stand for all earlier tags too.
    bool multiple = false;
  };

  // With the channels from 1 to `channels` open.
  static absl::StatusOr<AmqpLink> Open(int port, amqp_channel_t channels = 1);

  std::string ServerVersion() const;
  int socket() const { return amqp_get_sockfd(state_.get()); }

  // Makes the queue if it is missing, and gives how many messages wait in it.
  absl::StatusOr<std::uint64_t> DeclareQueue();
  absl::Status DeleteQueue();
  absl::Status SelectTransactions(amqp_channel_t channel);
  absl::Status SelectConfirms();
  absl::Status Consume(std::uint16_t prefetch);

  // These three wait for no reply. Messages are persistent.
  absl::Status Publish(amqp_channel_t channel, std::string_view body);
  absl::Status PublishAndCommit(amqp_channel_t channel, const std::string& body);
  absl::Status AckUpTo(std::uint64_t delivery_tag);

  // Empty if none comes within `wait`.
  absl::StatusOr<std::optional<Event>> NextEvent(std::chrono::milliseconds wait);
  // That of the delivery that `NextEvent` has just given.
  absl::StatusOr<std::string> ReadBody();
  // Whether bytes have been read that `NextEvent` has yet to look at.
  bool HasUnread() const;

 private:
  AmqpLink() = default;

  absl::Status LastReply(const char* what) const;

  std::unique_ptr<amqp_connection_state_t_, int (*)(amqp_connection_state_t)> state_{
      amqp_new_connection(), amqp_destroy_connection};
};

}  // namespace escrow::bench
