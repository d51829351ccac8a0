#include "tools/bench/compare/contenders/amqp_link.h"

#include <amqp_tcp_socket.h>
#include <sys/time.h>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::bench {
namespace {

// Also ends a write to a server that has stopped reading.
constexpr int kHeartbeatSeconds = 60;

amqp_bytes_t QueueName() { return amqp_cstring_bytes("bench"); }

std::string TextOf(amqp_bytes_t bytes) {
  return {static_cast<const char*>(bytes.bytes), bytes.len};
}

absl::Status AmqpStatus(const char* what, int code) {
  if (code == AMQP_STATUS_OK) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot ", what, ": ", amqp_error_string2(code)));
}

absl::Status AmqpRefusal(const amqp_method_t& method) {
  std::string reason = amqp_method_name(method.id);
  if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
    reason = TextOf(static_cast<amqp_channel_close_t*>(method.decoded)->reply_text);
  } else if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
    reason = TextOf(static_cast<amqp_connection_close_t*>(method.decoded)->reply_text);
  }
  return absl::InternalError("the server answered " + reason);
}

absl::Status AmqpStatus(const char* what, const amqp_rpc_reply_t& reply) {
  if (reply.reply_type == AMQP_RESPONSE_NORMAL) return absl::OkStatus();
  if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) return AmqpRefusal(reply.reply);
  return AmqpStatus(what, reply.library_error);
}

}  // namespace

absl::StatusOr<AmqpLink> AmqpLink::Open(int port, amqp_channel_t channels) {
  AmqpLink link;
  amqp_connection_state_t state = link.state_.get();
  const timeval patience{.tv_sec = kHeartbeatSeconds};
  amqp_set_handshake_timeout(state, &patience);
  amqp_set_rpc_timeout(state, &patience);
  ESCROW_RETURN_IF_ERROR(
      AmqpStatus("connect", amqp_socket_open(amqp_tcp_socket_new(state), "127.0.0.1", port)));
  ESCROW_RETURN_IF_ERROR(
      AmqpStatus("log in", amqp_login(state, "/", 0, AMQP_DEFAULT_FRAME_SIZE, kHeartbeatSeconds,
                                      AMQP_SASL_METHOD_PLAIN, "guest", "guest")));
  for (amqp_channel_t channel = 1; channel <= channels; ++channel) {
    amqp_channel_open(state, channel);
    ESCROW_RETURN_IF_ERROR(link.LastReply("open a channel"));
  }
  return link;
}

absl::Status AmqpLink::LastReply(const char* what) const {
  return AmqpStatus(what, amqp_get_rpc_reply(state_.get()));
}

std::string AmqpLink::ServerVersion() const {
  const amqp_table_t& facts = *amqp_get_server_properties(state_.get());
  for (int i = 0; i < facts.num_entries; ++i) {
    if (TextOf(facts.entries[i].key) == "version")
      return TextOf(facts.entries[i].value.value.bytes);
  }
  return "";
}

absl::StatusOr<std::uint64_t> AmqpLink::DeclareQueue() {
  const amqp_queue_declare_ok_t* queue =
      amqp_queue_declare(state_.get(), 1, QueueName(), /*passive=*/0, /*durable=*/1,
                         /*exclusive=*/0, /*auto_delete=*/0, amqp_empty_table);
  ESCROW_RETURN_IF_ERROR(LastReply("declare the queue"));
  return queue->message_count;
}

absl::Status AmqpLink::DeleteQueue() {
  amqp_queue_delete(state_.get(), 1, QueueName(), /*if_unused=*/0, /*if_empty=*/0);
  return LastReply("delete the queue");
}

absl::Status AmqpLink::SelectTransactions(amqp_channel_t channel) {
  amqp_tx_select(state_.get(), channel);
  return LastReply("select transactions");
}

absl::Status AmqpLink::SelectConfirms() {
  amqp_confirm_select(state_.get(), 1);
  return LastReply("select confirms");
}

absl::Status AmqpLink::Consume(std::uint16_t prefetch) {
  amqp_basic_qos(state_.get(), 1, /*prefetch_size=*/0, prefetch, /*global=*/0);
  ESCROW_RETURN_IF_ERROR(LastReply("set the prefetch"));
  amqp_basic_consume(state_.get(), 1, QueueName(), amqp_empty_bytes, /*no_local=*/0, /*no_ack=*/0,
                     /*exclusive=*/0, amqp_empty_table);
  return LastReply("consume");
}

absl::Status AmqpLink::Publish(amqp_channel_t channel, std::string_view body) {
  const amqp_basic_properties_t persistent{._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                           .delivery_mode = AMQP_DELIVERY_PERSISTENT};
  const amqp_bytes_t bytes{body.size(), const_cast<char*>(body.data())};
  return AmqpStatus("publish",
                    amqp_basic_publish(state_.get(), channel, amqp_empty_bytes, QueueName(),
                                       /*mandatory=*/0, /*immediate=*/0, &persistent, bytes));
}

absl::Status AmqpLink::PublishAndCommit(amqp_channel_t channel, const std::string& body) {
  ESCROW_RETURN_IF_ERROR(Publish(channel, body));
  amqp_tx_commit_t commit{};
  return AmqpStatus("commit",
                    amqp_send_method(state_.get(), channel, AMQP_TX_COMMIT_METHOD, &commit));
}

absl::Status AmqpLink::AckUpTo(std::uint64_t delivery_tag) {
  return AmqpStatus("acknowledge", amqp_basic_ack(state_.get(), 1, delivery_tag, /*multiple=*/1));
}

absl::StatusOr<std::optional<AmqpLink::Event>> AmqpLink::NextEvent(std::chrono::milliseconds wait) {
  const timeval timeout{.tv_sec = wait.count() / 1000, .tv_usec = wait.count() % 1000 * 1000};
  amqp_frame_t frame{};
  do {
    const int code = amqp_simple_wait_frame_noblock(state_.get(), &frame, &timeout);
    if (code == AMQP_STATUS_TIMEOUT) return std::nullopt;
    ESCROW_RETURN_IF_ERROR(AmqpStatus("read", code));
  } while (frame.frame_type != AMQP_FRAME_METHOD);
  const amqp_method_t& method = frame.payload.method;
  Event event{.channel = frame.channel};
  if (method.id == AMQP_BASIC_DELIVER_METHOD) {
    event.kind = Event::Kind::kDelivered;
    event.delivery_tag = static_cast<amqp_basic_deliver_t*>(method.decoded)->delivery_tag;
  } else if (method.id == AMQP_BASIC_ACK_METHOD) {
    const auto& confirm = *static_cast<amqp_basic_ack_t*>(method.decoded);
    event.kind = Event::Kind::kConfirmed;
    event.delivery_tag = confirm.delivery_tag;
    event.multiple = confirm.multiple != 0;
  } else if (method.id != AMQP_TX_COMMIT_OK_METHOD) {
    return AmqpRefusal(method);
  }
  amqp_maybe_release_buffers_on_channel(state_.get(), frame.channel);
  return event;
}

absl::StatusOr<std::string> AmqpLink::ReadBody() {
  amqp_message_t message{};
  ESCROW_RETURN_IF_ERROR(
      AmqpStatus("read a body", amqp_read_message(state_.get(), 1, &message, 0)));
  std::string body = TextOf(message.body);
  amqp_destroy_message(&message);
  return body;
}

bool AmqpLink::HasUnread() const {
  return amqp_frames_enqueued(state_.get()) != 0 || amqp_data_in_buffer(state_.get()) != 0;
}

}  // namespace escrow::bench
