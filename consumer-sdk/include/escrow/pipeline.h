// Pipeline stages: each turns an event into one event, recorded together with the ack.
//
//   auto stage = escrow::ConnectStage(
//       {.processor = {.session = {.brokers = {"localhost:8081"}, .group = "pricing"}, .input =
//       "orders"},
//        .event_types = {"order.placed"},
//        .output = "priced"},
//       [](const escrow::Delivery& order) {
//         return escrow::StageOutput{.type = "order.priced", .body = Price(order.body())};
//       }).value();
//   absl::Status ended = stage.Run(stop_token);
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "escrow/processor.h"

namespace escrow {

struct StageOptions {
  // Its consumer group is the stage's name.
  ProcessorOptions processor;
  // Other events are skipped. None means all. Not together with a filter in `processor.pull`.
  std::vector<std::string> event_types;
  // The topic to send to, which may be another stage's input, or this one's.
  std::string output;
};

// The stage adds the event's source, id, time and root, and keeps the input's ordering key.
struct StageOutput {
  // May not be empty.
  std::string type;
  std::string body;
  // Empty keeps the input's.
  std::string subject;
  std::string data_content_type;
  std::map<std::string, std::string> properties;
};

// The delivery always has an event. Errors are treated as those of a `Processor::Transform`.
using StageHandler = std::function<absl::StatusOr<StageOutput>(const Delivery&)>;

absl::StatusOr<Processor> ConnectStage(StageOptions options, StageHandler handler);

struct RootEvent {
  std::string source;
  std::string id;

  bool operator==(const RootEvent&) const = default;
};

// The event with which this one's chain began: itself, unless a stage made it. It is kept in the
// properties "rootsource" and "rootid". Empty for a message that is no event.
RootEvent RootOf(const Message& message);

}  // namespace escrow
