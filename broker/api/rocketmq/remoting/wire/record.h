// A stored message as clients receive it, in a pull's reply or in a check.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "escrow/v1/queues.pb.h"

namespace escrow::api::rocketmq::remoting {

// An address as records have it. One that is not IPv4 is 0.
struct StoreHost {
  static StoreHost Of(const std::string& host, int port);

  std::uint32_t address = 0;
  int port = 0;
};

// RocketMQ's position in its log, by which a consumer sends a message back. Here it packs a topic's
// id and an offset. If they are too large it names no place, and the client sends back a copy.
std::uint64_t HandleOf(std::uint32_t topic_id, std::uint64_t offset);
std::optional<v1::SendBackRequest::Place> PlaceOf(std::int64_t handle);

// What clients call the offset id.
std::string OffsetIdOf(const StoreHost& host, std::uint64_t handle);

struct RecordPlace {
  // Where it was read, which may be a group's topic for retries or dead letters.
  absl::string_view topic;
  std::uint32_t queue = 0;
  std::uint64_t offset = 0;
  std::uint64_t handle = 0;
  StoreHost host;
};

// False, with nothing appended, if its properties are more than a client can read. `properties` are
// further ones, in their wire form.
bool AppendRecord(std::string& out, const v1::StoredMessage& stored, const RecordPlace& place,
                  std::string properties = "");
// Leaves out the largest attributes until the rest fits, and names the message in the property
// ESCROW_INCOMPLETE.
void AppendIncompleteRecord(std::string& out, v1::StoredMessage stored, const RecordPlace& place);

}  // namespace escrow::api::rocketmq::remoting
