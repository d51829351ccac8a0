#include "escrow/pipeline.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/validate.h"

namespace escrow {
namespace {

constexpr const char* kRootSource = "rootsource";
constexpr const char* kRootId = "rootid";

Filter FilterOfTypes(const std::vector<std::string>& types) {
  const auto quote = [](std::string* list, const std::string& type) {
    absl::StrAppend(list, "'", absl::StrReplaceAll(type, {{"'", "''"}}), "'");
  };
  return Filter::Sql(absl::StrCat("EVENT_TYPE IN (", absl::StrJoin(types, ", ", quote), ")"));
}

struct StageTransform {
  absl::StatusOr<std::vector<Message>> operator()(const Delivery& delivery) const {
    const StoredMessage& input = delivery.message();
    if (!input.event) {
      return sdk::Failure(ErrorKind::kInvalidArgument,
                          absl::StrCat("message ", delivery.id(),
                                       " is not an event; give it one, or "
                                       "set `event_types` to skip it"));
    }
    ESCROW_ASSIGN_OR_RETURN(StageOutput output, handler(delivery));
    if (output.type.empty()) {
      return sdk::Failure(ErrorKind::kInvalidArgument,
                          "a stage must return an event; give its output a `type`");
    }
    Event event = Event::Now(source, std::move(output.type));
    event.subject = output.subject.empty() ? input.event->subject : output.subject;
    event.data_content_type = std::move(output.data_content_type);
    RootEvent root = RootOf(input);
    output.properties[kRootSource] = std::move(root.source);
    output.properties[kRootId] = std::move(root.id);
    std::vector<Message> results;
    results.push_back({.topic = topic,
                       .body = std::move(output.body),
                       .properties = std::move(output.properties),
                       .ordering_key = input.ordering_key,
                       .event = std::move(event)});
    return results;
  }

  StageHandler handler;
  std::string source;
  std::string topic;
};

}  // namespace

absl::StatusOr<Processor> ConnectStage(StageOptions options, StageHandler handler) {
  if (!handler)
    return sdk::Failure(ErrorKind::kInvalidArgument, "`handler` is empty; pass a function");
  ESCROW_RETURN_IF_ERROR(sdk::ValidateName("output topic", options.output));
  if (!options.event_types.empty()) {
    if (!options.processor.pull.filter.expression.empty()) {
      return sdk::Failure(ErrorKind::kInvalidArgument,
                          "give `event_types` or a filter, not both; a filter can test EVENT_TYPE");
    }
    options.processor.pull.filter = FilterOfTypes(options.event_types);
  }
  // A source is a URI reference, and these are the two characters of a name that cannot be in one.
  const std::string name =
      absl::StrReplaceAll(options.processor.session.group, {{"%", "%25"}, {"|", "%7C"}});
  return Processor::Connect(std::move(options.processor),
                            StageTransform{.handler = std::move(handler),
                                           .source = "/stages/" + name,
                                           .topic = std::move(options.output)});
}

RootEvent RootOf(const Message& message) {
  const auto source = message.properties.find(kRootSource);
  const auto id = message.properties.find(kRootId);
  if (source != message.properties.end() && id != message.properties.end()) {
    return {source->second, id->second};
  }
  return message.event ? RootEvent{message.event->source, message.event->id} : RootEvent();
}

}  // namespace escrow
