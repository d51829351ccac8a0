// A group's offsets, and a topic's.
#include <algorithm>

#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"

namespace escrow::api::rocketmq::remoting {
namespace {

v1::Command OffsetsCommand(Arguments& arguments) {
  v1::Command command;
  command.mutable_queue_offsets()->set_group(std::string(arguments.Name("consumerGroup")));
  command.mutable_queue_offsets()->set_topic(std::string(arguments.Name("topic")));
  return command;
}

GroupQueue QueueOfCommand(const v1::Command& command, std::uint32_t queue) {
  return {command.queue_offsets().group(), command.queue_offsets().topic(), queue};
}

// A topic that will be made on first use is empty until then.
template <typename OffsetOf>
void ReplyWithOffset(const Request& request, v1::Command& command, OffsetOf offset_of) {
  Session& session = request.session;
  session.Execute(command, [&session, header = Header(request.frame), offset_of](v1::Reply& reply) {
    const bool is_empty =
        reply.error().code() == v1::Error::TOPIC_NOT_FOUND && session.door().routes.auto_create;
    if (reply.has_error() && !is_empty) return session.Refuse(header, reply.error());
    session.ReplyOk(header, {{"offset", offset_of(reply)}});
  });
}

}  // namespace

core::Refusal QueryOffset(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command = OffsetsCommand(arguments);
  const auto queue = arguments.Number<std::uint32_t>("queueId");
  if (arguments.refusal()) return arguments.refusal();
  request.consumers.FlushCommits();
  request.Execute(
      command, [queue, place = QueueOfCommand(command, queue), &consumers = request.consumers](
                   Session& session, const Header& header, const v1::Reply& reply) {
        const auto& offsets = reply.queue_offsets().offsets();
        if (std::cmp_less(queue, offsets.size())) {
          consumers.lite_offsets().OnQueried(place, offsets[static_cast<int>(queue)]);
          return session.ReplyOk(header, {{"offset", offsets[static_cast<int>(queue)]}});
        }
        session.Refuse(header, core::Refuse(v1::Error::INVALID_ARGUMENT, "the topic has ",
                                            offsets.size(), " queues, so none has the id ", queue));
      });
  return core::kAccepted;
}

core::Refusal CommitOffset(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command = OffsetsCommand(arguments);
  const auto queue = arguments.Number<std::uint32_t>("queueId");
  // Clients write -1 for "none yet".
  const std::int64_t offset = std::max<std::int64_t>(arguments.NumberOr("commitOffset", 0), 0);
  if (arguments.refusal()) return arguments.refusal();
  (*command.mutable_queue_offsets()->mutable_commits())[queue] =
      request.consumers.lite_offsets().Correct(QueueOfCommand(command, queue), offset);
  request.Execute(command);
  return core::kAccepted;
}

core::Refusal GetOffsetBound(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  command.mutable_get_topic()->set_name(std::string(arguments.Name("topic")));
  if (arguments.refusal()) return arguments.refusal();
  const bool is_end = static_cast<RequestCode>(request.frame.code) == RequestCode::kMaxOffset;
  ReplyWithOffset(request, command, [is_end](const v1::Reply& reply) {
    const v1::TopicInfo& topic = reply.get_topic().topic();
    return is_end ? topic.messages() : topic.first_offset();
  });
  return core::kAccepted;
}

core::Refusal GetOffsetAtTime(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  v1::ReadRequest& read = *command.mutable_read();
  read.set_topic(std::string(arguments.Name("topic")));
  read.mutable_start()->set_released_at_ms(arguments.NumberOr("timestamp", 0));
  read.set_max_messages(1);
  if (arguments.refusal()) return arguments.refusal();
  ReplyWithOffset(request, command, [](const v1::Reply& reply) {
    const v1::ReadResponse& found = reply.read();
    if (!found.deliveries().empty()) return found.deliveries(0).offset();
    return found.damaged().empty() ? found.next_offset() : found.damaged(0).offset();
  });
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
