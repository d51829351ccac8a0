// What mqadmin asks for clusterList, topicList, topicStatus and updateTopic.
#include <vector>

#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/config.h"
#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::int64_t kReadAndWrite = 6;

void ListTopicsFrom(Session& session, const Header& header, std::string page_token,
                    std::string names) {
  v1::Command command;
  command.mutable_list_topics()->set_page_size(core::limits::kPageSize);
  command.mutable_list_topics()->set_page_token(std::move(page_token));
  session.ExecuteAlone(
      command, [&session, header, listed = std::move(names)](v1::Reply& reply) mutable {
        if (reply.has_error()) return session.Refuse(header, reply.error());
        for (const v1::TopicInfo& topic : reply.list_topics().topics()) {
          absl::StrAppend(&listed, listed.empty() ? "" : ",", JsonString(topic.name()));
        }
        const std::string& next = reply.list_topics().next_page_token();
        if (!next.empty()) return ListTopicsFrom(session, header, next, std::move(listed));
        session.ReplyOk(header, {}, absl::StrCat(R"({"topicList":[)", listed, "]}"));
      });
}

}  // namespace

core::Refusal GetBrokerStatistics(Request& request) {
  v1::Command command;
  command.mutable_get_status();
  request.Execute(command, [](Session& session, const Header& header, v1::Reply& /*reply*/) {
    // mqadmin needs these, though Escrow has no such figures: its metrics have the counters.
    std::string table =
        R"("brokerVersionDesc":"Escrow_)" ESCROW_VERSION R"(","brokerActive":"true")";
    for (const char* rate :
         {"putTps", "getTransferedTps", "getTransferredTps", "commitLogDiskRatio"}) {
      absl::StrAppend(&table, ",", JsonString(rate), R"(:"NaN")");
    }
    for (const char* pool : {"sendThreadPoolQueueSize", "pullThreadPoolQueueSize",
                             "sendThreadPoolQueueHeadWaitTimeMills",
                             "pullThreadPoolQueueHeadWaitTimeMills", "pageCacheLockTimeMills"}) {
      absl::StrAppend(&table, ",", JsonString(pool), R"(:"-")");
    }
    session.ReplyOk(header, {}, absl::StrCat(R"({"table":{)", table, "}}"));
  });
  return core::kAccepted;
}

core::Refusal ListTopics(Request& request) {
  ListTopicsFrom(request.session, request.frame, "", "");
  return core::kAccepted;
}

core::Refusal UpdateTopic(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  v1::CreateTopicRequest& create = *command.mutable_create_topic();
  create.set_name(std::string(arguments.Name("topic")));
  create.set_queues(arguments.Number<std::uint32_t>("writeQueueNums"));
  create.set_reason("mqadmin updateTopic");
  const std::int64_t permission = arguments.NumberOr("perm", kReadAndWrite);
  if (arguments.refusal()) return arguments.refusal();
  if ((permission & kReadAndWrite) != kReadAndWrite || create.queues() == 0) {
    return core::Refuse(v1::Error::UNSUPPORTED,
                        "a topic can always be read and written; use `escrowctl group pause` to "
                        "stop its readers, or the access file to stop its writers");
  }
  request.Execute(command);
  return core::kAccepted;
}

// `updateTopic --order true` has the name server pin the topic's queues, which never move here.
core::Refusal PutNameServerValue(Request& request) {
  if (request.frame.Field("namespace") != "ORDER_TOPIC_CONFIG") {
    return RefuseUnsupported(request.frame.code);
  }
  request.session.ReplyOk(request.frame);
  return core::kAccepted;
}

core::Refusal GetTopicConfig(Request& request) {
  Arguments arguments(request.frame);
  v1::Command command;
  command.mutable_get_topic()->set_name(std::string(arguments.Name("topic")));
  if (arguments.refusal()) return arguments.refusal();
  request.Execute(command, [](Session& session, const Header& header, const v1::Reply& reply) {
    const v1::TopicInfo& topic = reply.get_topic().topic();
    session.ReplyOk(
        header, {},
        absl::StrCat(R"({"topicName":)", JsonString(topic.name()), R"(,"readQueueNums":)",
                     topic.read_queues(), R"(,"writeQueueNums":)", topic.queues(), R"(,"perm":)",
                     kReadAndWrite, "}"));
  });
  return core::kAccepted;
}

// Scripts subtract the two offsets, so they differ by the number of the queue's messages.
core::Refusal GetTopicStatistics(Request& request) {
  Arguments arguments(request.frame);
  const std::string topic(arguments.Name("topic"));
  if (arguments.refusal()) return arguments.refusal();
  v1::Command command;
  command.mutable_get_queues()->set_topic(topic);
  request.Execute(command, [topic](Session& session, const Header& header, const v1::Reply& reply) {
    std::vector<std::string> rows;
    for (const v1::GetQueuesResponse::Queue& queue : reply.get_queues().queues()) {
      rows.push_back(absl::StrCat(
          QueueJson(topic, rows.size()), R"(:{"minOffset":)", queue.offset(), R"(,"maxOffset":)",
          queue.offset() + queue.messages(), R"(,"lastUpdateTimestamp":0})"));
    }
    session.ReplyOk(header, {},
                    absl::StrCat(R"({"offsetTable":{)", absl::StrJoin(rows, ","), "}}"));
  });
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
