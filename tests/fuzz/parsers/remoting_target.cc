// A frame of RocketMQ's Remoting protocol gives only UTF-8 text, and reads back as it is written. A
// message that is taken from one comes out of its record with the same attributes.
#include <glog/logging.h>
#include <google/protobuf/util/message_differencer.h>

#include "broker/api/rocketmq/remoting/wire/bodies.h"
#include "broker/api/rocketmq/remoting/wire/record.h"
#include "broker/api/rocketmq/remoting/wire/sent_messages.h"
#include "broker/host/net/client_hello.h"
#include "common/remoting/bytes.h"
#include "common/utf8.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

namespace remoting = api::rocketmq::remoting;

void CheckReplyReadsBack(const remoting::Frame& frame) {
  static remoting::FrameDecoder decoder;
  for (const auto& [name, value] : frame.fields) {
    CHECK(IsUtf8({name.data(), name.size()}) && IsUtf8({value.data(), value.size()}));
    std::string bytes;
    remoting::AppendFrame(bytes, frame, frame.remark, {{name, value}}, frame.body);
    // Escapes can make it too long.
    if (bytes.size() > remoting::kMaxHeaderBytes) continue;
    CHECK(decoder.Decode(absl::string_view(bytes).substr(remoting::kLengthBytes)).ok());
    const remoting::Frame& again = decoder.frame();
    CHECK(again.code == frame.code && again.opaque == frame.opaque && again.flag == frame.flag);
    CHECK(again.remark == frame.remark && again.Field(name) == value && again.body == frame.body);
  }
}

void CheckAttributesReadBack(v1::Message message) {
  v1::StoredMessage stored;
  *stored.mutable_message() = message;
  std::string record;
  const remoting::RecordPlace place{.topic = message.topic()};
  if (!remoting::AppendRecord(record, stored, place)) {
    remoting::AppendIncompleteRecord(record, stored, place);
  }
  CHECK_EQ(remoting::ByteReader(record).Read<std::uint32_t>(), record.size());

  std::string properties;
  remoting::AppendAttributes(properties, message);
  v1::Message again;
  remoting::SendOptions options;
  CHECK(!remoting::ImportProperties(properties, 0, again, options));
  message.clear_topic();
  message.clear_body();
  message.clear_origin();
  message.clear_queue();
  message.clear_deliver_at_ms();
  CHECK(google::protobuf::util::MessageDifferencer::Equals(message, again));
}

std::string FrameSeed(remoting::Format format, int code, remoting::Fields fields,
                      absl::string_view body) {
  std::string bytes;
  remoting::AppendFrame(bytes, {.format = format, .code = code, .opaque = 7}, "", fields, body);
  return bytes.substr(remoting::kLengthBytes);
}

}  // namespace

void FuzzRemoting(absl::string_view input) {
  CHECK_LE(host::TlsRecordBytes(input), host::kMaxTlsRecordBytes);
  host::OffersNoProtocol(input);
  static remoting::FrameDecoder decoder;
  if (!decoder.Decode(input).ok()) return;
  const remoting::Frame& frame = decoder.frame();
  CheckReplyReadsBack(frame);

  remoting::Heartbeat heartbeat;
  if (!remoting::ParseHeartbeat(frame.body, heartbeat)) CHECK(IsUtf8(heartbeat.client_id));
  remoting::LockBody locks;
  if (!remoting::ParseLockBody(frame.body, locks)) CHECK(IsUtf8(locks.client_id));
  v1::Filter filter;
  if (!remoting::ParseFilterToCheck(frame.body, filter)) CHECK(IsUtf8(filter.sql()));

  remoting::SentMessages sent;
  if (const core::Refusal refusal = remoting::ImportSend(frame, "127.0.0.1", 1000, sent)) {
    CHECK(IsUtf8(refusal->message()));
    return;
  }
  if (core::ValidateMessages(sent.messages)) return;
  for (const v1::Message& message : sent.messages) {
    CHECK(v1::Message().ParseFromString(message.SerializeAsString()));
    CheckAttributesReadBack(message);
  }
}

std::vector<std::string> RemotingSeeds() {
  using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
  const std::string properties =
      "UNIQ_KEY\1A\2TAGS\1red\2KEYS\1a b\2DELAY\0013\2TRAN_MSG\1true\2x\1y\2ESCROW_JSON\1"
      R"({"keys":["a b"],"ordering_key":"\u0002","properties":{"WAIT":""}})";
  const std::string entry = std::string(16, '\0') + "\0\0\0\1b\0\3x\1y"s;
  // "a" in zlib, in an LZ4 frame and in Zstandard.
  const std::vector<std::pair<int, std::string>> bodies = {
      {0, "a"},
      {0x301, "\x78\x9c\x4b\x04\x00\x00\x62\x00\x62"s},
      {0x101, "\x04\x22\x4d\x18\x60\x40\x82\x01\x00\x00\x80\x61\x00\x00\x00\x00"s},
      {0x201, "\x28\xb5\x2f\xfd\x20\x01\x09\x00\x00\x61"s}};
  std::vector<std::string> seeds = {"\x16\3\1\0\x33\1\0\0\x2f\3\3"s + std::string(32, 'r') +
                                    "\0\0\2\x13\1\1\0\0\4\0\x10\0\0"s};
  for (const remoting::Format format : {remoting::Format::kJson, remoting::Format::kBinary}) {
    for (const auto& [flags, body] : bodies) {
      seeds.push_back(FrameSeed(
          format, 310, {{"a", "g"}, {"b", "t"}, {"e", 1}, {"f", flags}, {"i", properties}}, body));
    }
    seeds.push_back(FrameSeed(format, 320, {{"a", "g"}, {"b", "t"}}, entry + entry));
    seeds.push_back(FrameSeed(
        format, 10,
        {{"producerGroup", "g"}, {"topic", "t"}, {"properties", "TIMER_DELAY_SEC\0015"}}, ""));
    seeds.push_back(FrameSeed(
        format, 34, {},
        R"({"clientID":"c","producerDataSet":[{"groupName":"g"}],"consumerDataSet":[{"groupName":"g",)"
        R"("subscriptionDataSet":[{"topic":"t","subString":"a","subVersion":1}]}]})"));
    seeds.push_back(
        FrameSeed(format, 41, {},
                  R"({"clientId":"c","consumerGroup":"g","mqSet":[{"topic":"t","queueId":1}],)"
                  R"("subscriptionData":{"expressionType":"SQL92","subString":"a > 1"}})"));
  }
  return seeds;
}

}  // namespace escrow::fuzz
