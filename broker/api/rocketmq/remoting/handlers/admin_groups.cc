// What mqadmin asks for consumerProgress and resetOffsetByTime.
#include <vector>

#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/config.h"
#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

v1::Command GetQueuesCommand(const std::string& group, const std::string& topic) {
  v1::Command command;
  command.mutable_get_queues()->set_group(group);
  command.mutable_get_queues()->set_topic(topic);
  return command;
}

struct GroupProgress {
  Header header;
  std::string group;
  // Those that are yet to be asked about.
  std::vector<std::string> topics;
  std::string rows;
};

// mqadmin subtracts the offsets, so they differ by the number of messages that the group is owed.
void GatherProgress(Session& session, GroupProgress progress) {
  if (progress.rows.size() > kMaxFrameBytes / 2) {
    return session.Refuse(progress.header,
                          core::Refuse(v1::Error::TOO_LARGE,
                                       "the group reads too many queues for one reply; name a "
                                       "topic, or use `escrowctl group show`"));
  }
  if (progress.topics.empty()) {
    return session.ReplyOk(progress.header, {},
                           absl::StrCat(R"({"offsetTable":{)", progress.rows, "}}"));
  }
  v1::Command command = GetQueuesCommand(progress.group, progress.topics.back());
  session.ExecuteAlone(command, [&session, so_far = std::move(progress)](v1::Reply& reply) mutable {
    if (reply.has_error()) return session.Refuse(so_far.header, reply.error());
    std::uint64_t id = 0;
    for (const v1::GetQueuesResponse::Queue& queue : reply.get_queues().queues()) {
      absl::StrAppend(&so_far.rows, so_far.rows.empty() ? "" : ",",
                      QueueJson(so_far.topics.back(), id++), R"(:{"consumerOffset":)",
                      queue.offset(), R"(,"pullOffset":)", queue.offset(), R"(,"brokerOffset":)",
                      queue.offset() + queue.messages(), R"(,"lastTimestamp":0})");
    }
    so_far.topics.pop_back();
    GatherProgress(session, std::move(so_far));
  });
}

void GatherTopics(Session& session, GroupProgress progress, const std::string& page_token) {
  v1::Command command;
  command.mutable_list_groups()->set_group(progress.group);
  command.mutable_list_groups()->set_page_size(core::limits::kPageSize);
  command.mutable_list_groups()->set_page_token(page_token);
  session.ExecuteAlone(command, [&session, so_far = std::move(progress)](v1::Reply& reply) mutable {
    if (reply.has_error()) return session.Refuse(so_far.header, reply.error());
    for (const v1::GroupInfo& row : reply.list_groups().groups()) {
      // The group is owed its dead letters only in the sense that they are kept for it.
      if (row.topic() != absl::StrCat(core::kDeadLetterPrefix, so_far.group)) {
        so_far.topics.push_back(row.topic());
      }
    }
    const std::string& next = reply.list_groups().next_page_token();
    next.empty() ? GatherProgress(session, std::move(so_far))
                 : GatherTopics(session, std::move(so_far), next);
  });
}

void ReplyWithNewOffsets(Session& session, const Header& header, const v1::SeekGroupRequest& seek) {
  v1::Command command = GetQueuesCommand(seek.group(), seek.topic());
  session.Execute(command, [&session, header, topic = seek.topic()](v1::Reply& reply) {
    if (reply.has_error()) return session.Refuse(header, reply.error());
    std::vector<std::string> rows;
    for (const v1::GetQueuesResponse::Queue& queue : reply.get_queues().queues()) {
      rows.push_back(absl::StrCat(QueueJson(topic, rows.size()), ":", queue.offset()));
    }
    session.ReplyOk(header, {},
                    absl::StrCat(R"({"offsetTable":{)", absl::StrJoin(rows, ","), "}}"));
  });
}

// A dry run is followed by the real one, unless that would skip messages.
void Seek(Session& session, const Header& header, const v1::SeekGroupRequest& seek) {
  v1::Command command;
  *command.mutable_seek_group() = seek;
  session.Execute(command, [&session, header, asked = seek](v1::Reply& reply) mutable {
    if (reply.has_error()) return session.Refuse(header, reply.error());
    if (!asked.dry_run() || reply.seek_group().lag_after() <= reply.seek_group().lag_before()) {
      return ReplyWithNewOffsets(session, header, asked);
    }
    asked.set_dry_run(false);
    Seek(session, header, asked);
  });
}

}  // namespace

core::Refusal ListGroupsOfTopic(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  command.mutable_get_topic()->set_name(std::string(arguments.Name("topic")));
  if (arguments.refusal()) return arguments.refusal();
  request.Execute(command, [](Session& session, const Header& header, const v1::Reply& reply) {
    std::vector<absl::string_view> groups;
    for (const v1::GroupInfo& row : reply.get_topic().groups()) groups.emplace_back(row.group());
    session.ReplyOk(header, {}, absl::StrCat(R"({"groupList":)", JsonArray(groups), "}"));
  });
  return core::kAccepted;
}

// The core knows a member only by its id. mqadmin shows a version beyond all as HIGHER_VERSION.
core::Refusal ListConsumerConnections(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  command.mutable_join_group()->set_group(std::string(arguments.Name("consumerGroup")));
  if (arguments.refusal()) return arguments.refusal();
  request.Execute(command, [](Session& session, const Header& header, const v1::Reply& reply) {
    std::vector<std::string> rows;
    for (const std::string& id : reply.join_group().client_ids()) {
      rows.push_back(absl::StrCat(R"({"clientId":)", JsonString(id),
                                  R"(,"clientAddr":"-","language":"OTHER","version":)", INT32_MAX,
                                  "}"));
    }
    session.ReplyOk(header, {},
                    absl::StrCat(R"({"connectionSet":[)", absl::StrJoin(rows, ","),
                                 R"(],"messageModel":"CLUSTERING"})"));
  });
  return core::kAccepted;
}

core::Refusal GetConsumerProgress(Request& request) {
  Arguments arguments(request.frame);
  GroupProgress progress{request.frame, std::string(arguments.Name("consumerGroup"))};
  if (!request.frame.Field("topic").empty()) progress.topics.emplace_back(arguments.Name("topic"));
  if (arguments.refusal()) return arguments.refusal();
  progress.topics.empty() ? GatherTopics(request.session, std::move(progress), "")
                          : GatherProgress(request.session, std::move(progress));
  return core::kAccepted;
}

core::Refusal ResetOffset(Request& request) {
  Arguments arguments(request.frame);
  v1::SeekGroupRequest seek;
  seek.set_group(std::string(arguments.Name("group")));
  seek.set_topic(std::string(arguments.Name("topic")));
  const std::int64_t at_ms = arguments.NumberOr("timestamp", -1);
  const bool is_of_one_queue = arguments.NumberOr("queueId", -1) >= 0;
  if (arguments.refusal()) return arguments.refusal();
  if (is_of_one_queue || request.frame.Field("timestamp").empty()) {
    return core::Refuse(v1::Error::UNSUPPORTED,
                        "a group's queues are moved together, to a time; leave the queue out, or "
                        "use `escrowctl group seek`");
  }
  at_ms < 0 ? seek.mutable_to()->set_end(true) : seek.mutable_to()->set_released_at_ms(at_ms);
  seek.set_reason("mqadmin resetOffsetByTime");
  seek.set_dry_run(request.frame.Field("isForce") != "true");
  Seek(request.session, request.frame, seek);
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
