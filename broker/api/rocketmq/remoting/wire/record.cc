#include "broker/api/rocketmq/remoting/wire/record.h"

#include <arpa/inet.h>
#include <zlib.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "broker/api/rocketmq/common/compression.h"
#include "broker/api/rocketmq/common/messages.h"
#include "broker/api/rocketmq/remoting/wire/properties.h"
#include "broker/core/base/config.h"
#include "common/remoting/bytes.h"
#include "common/remoting/codes.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::uint32_t kRecordMagic = 0xDAA320A7;
constexpr int kOffsetBits = 40;
constexpr int kTopicIdBits = 23;
// Clients read the length as a signed byte.
constexpr std::size_t kLongestTopic = 127;
// Clients take a body of no bytes for null, on which those of 4.9 throw. This expands to none.
constexpr absl::string_view kNothingInZlib("\x78\x9c\x03\x00\x00\x00\x00\x01", 8);

void AppendHost(std::string& out, const StoreHost& host) {
  AppendInt<std::uint32_t>(out, host.address);
  AppendInt<std::int32_t>(out, host.port);
}

// False if there is nothing left to take out.
bool RemoveLargestAttribute(v1::Message& message) {
  const auto size_of = [](const auto& each) { return each.first.size() + each.second.size(); };
  auto& properties = *message.mutable_properties();
  const auto largest = std::max_element(
      properties.begin(), properties.end(),
      [&](const auto& left, const auto& right) { return size_of(left) < size_of(right); });
  std::size_t key_bytes = 0;
  for (const std::string& key : message.keys()) key_bytes += key.size() + 1;
  if (largest != properties.end() && size_of(*largest) >= key_bytes) {
    properties.erase(largest);
    return true;
  }
  message.clear_keys();
  return key_bytes > 0;
}

}  // namespace

StoreHost StoreHost::Of(const std::string& host, int port) {
  in_addr address{};
  return {::inet_pton(AF_INET, host.c_str(), &address) == 1 ? ntohl(address.s_addr) : 0, port};
}

std::uint64_t HandleOf(std::uint32_t topic_id, std::uint64_t offset) {
  if (topic_id >> kTopicIdBits != 0 || offset >> kOffsetBits != 0) return 0;
  return std::uint64_t{topic_id} << kOffsetBits | offset;
}

std::optional<v1::SendBackRequest::Place> PlaceOf(std::int64_t handle) {
  if (handle >> kOffsetBits <= 0) return std::nullopt;
  v1::SendBackRequest::Place place;
  place.set_topic_id(static_cast<std::uint32_t>(handle >> kOffsetBits));
  place.set_offset(handle & ((std::int64_t{1} << kOffsetBits) - 1));
  return place;
}

std::string OffsetIdOf(const StoreHost& host, std::uint64_t handle) {
  return absl::StrFormat("%08X%08X%016X", host.address, host.port, handle);
}

bool AppendRecord(std::string& out, const v1::StoredMessage& stored, const RecordPlace& place,
                  std::string properties) {
  const v1::Message& message = stored.message();
  const std::string id = UniqueKeyOf(stored);
  AppendProperty(properties, "UNIQ_KEY", id);
  if (place.topic != message.topic()) {
    AppendProperty(properties, "RETRY_TOPIC", message.topic());
    AppendProperty(properties, "ORIGIN_MESSAGE_ID", id);
  }
  AppendAttributes(properties, message);
  if (properties.size() > kMaxPropertyBytes) return false;

  absl::string_view body = message.body();
  std::string expanded;
  if (message.origin().compressed() &&
      !Expand(Compression::kZlibOrGzip, body, core::limits::kBody, expanded)) {
    body = expanded;
  }
  const bool is_empty = body.empty();
  if (is_empty) body = kNothingInZlib;
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());

  const std::size_t start = out.size();
  AppendInt<std::int32_t>(out, /*the size*/ 0);
  AppendInt<std::uint32_t>(out, kRecordMagic);
  AppendInt<std::int32_t>(out, checksum & 0x7FFF'FFFFU);
  AppendInt<std::int32_t>(out, place.queue);
  AppendInt<std::int32_t>(out, message.origin().flag());
  AppendInt<std::int64_t>(out, place.offset);
  AppendInt<std::int64_t>(out, place.handle);
  AppendInt<std::int32_t>(out, is_empty ? kCompressedFlag : 0);
  AppendInt<std::int64_t>(out, BornAtMs(stored));
  AppendHost(out, StoreHost::Of(message.origin().born_host(), 0));
  AppendInt<std::int64_t>(out, stored.sent_at_ms());
  AppendHost(out, place.host);
  AppendInt<std::int32_t>(out, stored.retries());
  AppendInt<std::int64_t>(out, /*the half's handle*/ 0);
  AppendSized<std::int32_t>(out, body);
  AppendSized<std::int8_t>(out,
                           place.topic.size() <= kLongestTopic ? place.topic : message.topic());
  AppendSized<std::int16_t>(out, properties);
  StoreInt<std::int32_t>(&out[start], out.size() - start);
  return true;
}

void AppendIncompleteRecord(std::string& out, v1::StoredMessage stored, const RecordPlace& place) {
  std::string mark;
  AppendProperty(mark, "ESCROW_INCOMPLETE",
                 absl::StrCat(stored.transaction_id(), ".", stored.part()));
  v1::Message& message = *stored.mutable_message();
  while (RemoveLargestAttribute(message)) {
    if (AppendRecord(out, stored, place, mark)) return;
  }
  message.mutable_origin()->clear_message_id();
  if (AppendRecord(out, stored, place, mark)) return;
  message.clear_tag();
  AppendRecord(out, stored, place, mark);
}

}  // namespace escrow::api::rocketmq::remoting
