#include "broker/api/rocketmq/grpc/message_codec.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "broker/api/rocketmq/common/compression.h"
#include "broker/api/rocketmq/common/messages.h"
#include "broker/core/base/config.h"

namespace escrow::api::rocketmq {
namespace {

// The rest is for the envelope.
constexpr std::size_t kLargestUncompressed = kReceiveLimit - 64 * kKiB;

rmq::Code CodeFor(InvalidMessage::Field field) {
  using enum InvalidMessage::Field;
  switch (field) {
    case kTopic:
      return rmq::ILLEGAL_TOPIC;
    case kId:
      return rmq::ILLEGAL_MESSAGE_ID;
    case kTag:
      return rmq::ILLEGAL_MESSAGE_TAG;
    case kDeliveryTime:
      return rmq::ILLEGAL_DELIVERY_TIME;
    case kMessageGroup:
      return rmq::ILLEGAL_MESSAGE_GROUP;
    case kBody:
      return rmq::MESSAGE_BODY_TOO_LARGE;
  }
  return rmq::BAD_REQUEST;
}

// Upper-case MD5 is the one digest that all clients write alike. Where OpenSSL forbids it, the type
// stays unset, and they skip their verification.
rmq::Digest DigestOf(const std::string& body) {
  std::array<char, EVP_MAX_MD_SIZE> md5{};
  unsigned size = 0;
  rmq::Digest digest;
  if (EVP_Digest(body.data(), body.size(), reinterpret_cast<unsigned char*>(md5.data()), &size,
                 EVP_md5(), nullptr) != 1) {
    // Or TLS would take the error for its own, on this thread.
    ERR_clear_error();
    return digest;
  }
  digest.set_type(rmq::Digest::MD5);
  digest.set_checksum(absl::AsciiStrToUpper(absl::BytesToHexString({md5.data(), size})));
  return digest;
}

std::string Gzip(const std::string& body) {
  namespace io = google::protobuf::io;
  std::string packed;
  io::StringOutputStream sink(&packed);
  io::GzipOutputStream::Options options;
  options.compression_level = 1;
  io::GzipOutputStream gzip(&sink, options);
  io::CodedOutputStream(&gzip).WriteString(body);
  gzip.Close();
  return packed;
}

void CompressIfLarge(v1::Message& message) {
  if (message.body().size() <= kLargestUncompressed || message.origin().compressed()) return;
  std::string packed = Gzip(message.body());
  if (packed.size() >= message.body().size()) return;
  message.set_body(std::move(packed));
  message.mutable_origin()->set_compressed(true);
}

rmq::MessageType TypeOf(const v1::StoredMessage& stored) {
  if (stored.transactional()) return rmq::TRANSACTION;
  if (!stored.message().ordering_key().empty()) return rmq::FIFO;
  return stored.message().deliver_at_ms() > 0 ? rmq::DELAY : rmq::NORMAL;
}

}  // namespace

Refusal Import(const GrpcCaller& caller, std::int64_t now_ms, rmq::Message& sent,
               v1::Message& message) {
  const rmq::SystemProperties& system = sent.system_properties();
  if (system.message_type() > rmq::TRANSACTION) {
    return StatusOf(rmq::UNSUPPORTED,
                    "Escrow has neither lite topics nor priorities; use topics of their own");
  }
  message.set_topic(caller.NativeName(sent.topic()));
  message.mutable_body()->swap(*sent.mutable_body());
  if (system.body_encoding() == rmq::SystemProperties::GZIP) {
    if (const core::Refusal refusal = Expand(Compression::kZlibOrGzip, message.body(),
                                             core::limits::kBody, *message.mutable_body())) {
      const bool is_too_large = refusal->code() == v1::Error::TOO_LARGE;
      return RefuseAs(is_too_large ? rmq::MESSAGE_BODY_TOO_LARGE : rmq::BAD_REQUEST, refusal);
    }
  }
  message.mutable_properties()->swap(*sent.mutable_user_properties());
  message.set_tag(system.tag());
  *message.mutable_keys() = system.keys();
  message.set_ordering_key(system.message_group());
  message.set_deliver_at_ms(std::max<std::int64_t>(ToUnixMillis(system.delivery_timestamp()), 0));
  v1::Origin& origin = *message.mutable_origin();
  origin.set_message_id(system.message_id());
  origin.set_born_at_ms(ToUnixMillis(system.born_timestamp()));
  origin.set_born_host(system.born_host());
  origin.set_trace_context(system.trace_context());
  const std::optional<InvalidMessage> invalid = FindInvalidField(message, now_ms);
  return invalid ? Refusal(StatusOf(CodeFor(invalid->field), invalid->reason)) : kAccepted;
}

void Export(const GrpcCaller& caller, const Resource& topic, v1::StoredMessage& stored,
            rmq::Message& message) {
  v1::Message& source = *stored.mutable_message();
  if (caller.has_receive_limit && caller.decompresses) CompressIfLarge(source);
  const v1::Origin& origin = source.origin();
  message.mutable_topic()->set_resource_namespace(topic.name_space);
  message.mutable_topic()->set_name(topic.name);
  message.mutable_body()->swap(*source.mutable_body());
  message.mutable_user_properties()->swap(*source.mutable_properties());

  rmq::SystemProperties& system = *message.mutable_system_properties();
  system.set_message_id(MessageIdOf(stored));
  system.set_message_type(TypeOf(stored));
  system.mutable_keys()->Swap(source.mutable_keys());
  if (!source.tag().empty()) system.set_tag(source.tag());
  if (!source.ordering_key().empty()) system.set_message_group(source.ordering_key());
  if (!origin.trace_context().empty()) system.set_trace_context(origin.trace_context());
  if (source.deliver_at_ms() > 0) {
    *system.mutable_delivery_timestamp() = ToTimestamp(source.deliver_at_ms());
  }
  // Node and C# fail on a message without this field, but not on an empty one.
  *system.mutable_body_digest() = DigestOf(message.body());
  system.set_body_encoding(origin.compressed() ? rmq::SystemProperties::GZIP
                                               : rmq::SystemProperties::IDENTITY);
  system.set_born_host(origin.born_host());
  *system.mutable_born_timestamp() = ToTimestamp(BornAtMs(stored));
  *system.mutable_store_timestamp() = ToTimestamp(stored.sent_at_ms());
}

void Export(const GrpcCaller& caller, const Resource& topic, v1::Delivery& delivery,
            rmq::Message& message) {
  Export(caller, topic, *delivery.mutable_stored(), message);
  rmq::SystemProperties& system = *message.mutable_system_properties();
  system.set_queue_offset(static_cast<std::int64_t>(delivery.offset()));
  system.set_delivery_attempt(static_cast<std::int32_t>(delivery.attempt()));
  if (delivery.has_dead_letter_of()) {
    rmq::DeadLetterQueue& original = *system.mutable_dead_letter_queue();
    original.set_topic(
        std::string(absl::StripPrefix(delivery.dead_letter_of().topic(), topic.name_space + ".")));
    original.set_message_id(system.message_id());
  }
}

}  // namespace escrow::api::rocketmq
