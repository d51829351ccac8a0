#include "broker/api/rocketmq/remoting/wire/sent_messages.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "broker/api/rocketmq/common/compression.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/config.h"
#include "common/remoting/bytes.h"
#include "common/remoting/codes.h"
#include "common/utf8.h"

namespace escrow::api::rocketmq::remoting {
namespace {

Compression CompressionOf(std::int64_t system_flags) {
  const std::int64_t type = system_flags & kCompressionMask;
  if (type == kLz4Type) return Compression::kLz4Frame;
  return type == kZstandardType ? Compression::kZstandard : Compression::kZlibOrGzip;
}

// Each message is: i32 size, 8 unused bytes, i32 flag, i32 length and body, i16 length and
// properties.
core::Refusal ImportBatch(absl::string_view bytes, std::int64_t now_ms, core::Messages& messages) {
  for (ByteReader reader(bytes); !reader.rest().empty();) {
    if (auto refusal = core::ValidateCount("the number of messages", messages.size() + 1,
                                           core::limits::kMessagesPerRequest)) {
      return refusal;
    }
    reader.Take(12);
    v1::Message& message = *messages.Add();
    message.mutable_origin()->set_flag(reader.Read<std::int32_t>());
    message.set_body(std::string(reader.ReadSized<std::uint32_t>()));
    const absl::string_view properties = reader.ReadSized<std::uint16_t>();
    if (!reader.ok() || !IsUtf8({properties.data(), properties.size()})) {
      return core::Refuse(v1::Error::INVALID_ARGUMENT, "message ", messages.size(),
                          " of the batch is cut short, or its properties are not UTF-8");
    }
    SendOptions options;
    if (auto refusal = ImportProperties(properties, now_ms, message, options)) return refusal;
    if (options.is_half) {
      return core::Refuse(v1::Error::INVALID_ARGUMENT,
                          "a half cannot be part of a batch; send it by itself");
    }
  }
  return core::kAccepted;
}

// Unlike the message, the request has a delay as it was given, and what a consumer that sends a
// message on has added to it.
std::string RetryKeyOf(std::uint64_t seed, std::initializer_list<absl::string_view> names,
                       absl::string_view body) {
  for (const absl::string_view name : names) {
    seed = XXH3_64bits_withSeed(name.data(), name.size(), seed);
  }
  const XXH128_hash_t hash = XXH3_128bits_withSeed(body.data(), body.size(), seed);
  return absl::StrCat(absl::Hex(hash.high64 ^ seed, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

}  // namespace

core::Refusal ImportSend(const Frame& frame, const std::string& born_host, std::int64_t now_ms,
                         SentMessages& sent) {
  const auto code = static_cast<RequestCode>(frame.code);
  const auto name = [&](absl::string_view full, absl::string_view letter) {
    return code == RequestCode::kSend ? full : letter;
  };
  Arguments arguments(frame);
  const absl::string_view group = arguments.Name(name("producerGroup", "a"));
  sent.topic = arguments.Name(name("topic", "b"));
  sent.queue = arguments.NumberOr(name("queueId", "e"), -1);
  const std::int64_t system_flags = arguments.NumberOr(name("sysFlag", "f"), 0);
  const std::int64_t born_at_ms = arguments.NumberOr(name("bornTimestamp", "g"), 0);
  const std::int64_t flag = arguments.NumberOr(name("flag", "h"), 0);
  SendOptions& options = sent.options;
  options.producer_group = group;
  options.failures = arguments.NumberOr(name("reconsumeTimes", "j"), 0);
  options.max_retries = arguments.NumberOr(name("maxReconsumeTimes", "l"), kDefaultMaxRetries);
  if (arguments.refusal()) return arguments.refusal();

  const bool is_batch =
      code == RequestCode::kSendBatch || frame.Field(name("batch", "m")) == "true";
  const bool is_compressed = (system_flags & kCompressedFlag) != 0;
  std::string expanded;
  if (is_compressed) {
    const std::size_t limit = is_batch ? core::limits::kBytesPerRequest : core::limits::kBody;
    if (auto refusal = Expand(CompressionOf(system_flags), frame.body, limit, expanded)) {
      return refusal;
    }
  }
  if (is_batch) {
    if (auto refusal = ImportBatch(is_compressed ? expanded : frame.body, now_ms, sent.messages)) {
      return refusal;
    }
  } else {
    v1::Message& message = *sent.messages.Add();
    message.set_body(is_compressed ? std::move(expanded) : std::string(frame.body));
    message.mutable_origin()->set_flag(static_cast<std::int32_t>(flag));
    const absl::string_view properties = frame.Field(name("properties", "i"));
    if (auto refusal = ImportProperties(properties, now_ms, message, options)) return refusal;
    options.is_half |= (system_flags & kTransactionMask) == kHalfType;
  }

  bool have_ids = true;
  for (v1::Message& message : sent.messages) {
    message.set_topic(std::string(sent.topic));
    if (sent.queue >= 0) message.set_queue(static_cast<std::uint32_t>(sent.queue));
    message.mutable_origin()->set_born_at_ms(born_at_ms);
    message.mutable_origin()->set_born_host(born_host);
    have_ids &= !message.origin().message_id().empty();
  }
  if (have_ids) {
    sent.retry_key = RetryKeyOf(options.hash + static_cast<std::uint64_t>(flag),
                                {frame.Field("AccessKey"), group, sent.topic}, frame.body);
  }
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
