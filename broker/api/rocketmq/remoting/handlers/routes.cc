// The name server's part: where the broker is, and which queues a topic has.
#include <algorithm>

#include "absl/strings/match.h"
#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"
#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

// A producer of 4.9 asks for its route at the start. That leads it to the broker, where its
// heartbeat makes it a checker even if it never sends.
constexpr absl::string_view kTemplateTopic = "TBW102";

std::string BrokerJson(const Session& session) {
  return absl::StrCat(R"({"cluster":")", kClusterName, R"(","brokerName":")", kBrokerName,
                      R"(","brokerAddrs":{"0":)", JsonString(session.address().ToString()), "}}");
}

void ReplyWithRoute(Session& session, const Header& header, std::uint32_t write_queues,
                    std::uint32_t read_queues) {
  session.ReplyOk(
      header, {},
      absl::StrCat(R"({"brokerDatas":[)", BrokerJson(session), R"(],"queueDatas":[{"brokerName":")",
                   kBrokerName, R"(","readQueueNums":)", read_queues, R"(,"writeQueueNums":)",
                   write_queues, R"(,"perm":6,"topicSysFlag":0}],"filterServerTable":{}})"));
}

}  // namespace

bool AsksForTemplateRoute(const Frame& frame) {
  return static_cast<RequestCode>(frame.code) == RequestCode::kRoute &&
         frame.Field("topic") == kTemplateTopic;
}

core::Refusal GetRoute(Request& request) {
  Arguments arguments(request.frame);
  const absl::string_view topic = arguments.Name("topic");
  if (arguments.refusal()) return arguments.refusal();
  Session& session = request.session;
  // mqadmin takes the cluster's name for a topic that every broker has.
  if (topic == kTemplateTopic || topic == kClusterName ||
      absl::StartsWith(topic, core::kRetryPrefix)) {
    // A producer that gets no route for its own topic borrows the template's queues.
    const std::uint32_t queues = topic == kTemplateTopic ? core::limits::kDefaultQueues : 1;
    ReplyWithRoute(session, request.frame, queues, queues);
    return core::kAccepted;
  }
  if (const core::Refusal refusal = core::ValidateTopicToRead(topic)) {
    return core::Refuse(v1::Error::TOPIC_NOT_FOUND, refusal->message());
  }
  // A consumer that finds no route waits long before it asks again, or in Go does not start.
  const bool comes_later = session.door().routes.auto_create && !core::IsTemporaryName(topic);
  v1::Command command;
  command.mutable_get_topic()->set_name(std::string(topic));
  session.Execute(command,
                  [&session, header = Header(request.frame), comes_later](v1::Reply& reply) {
                    if (comes_later && reply.error().code() == v1::Error::TOPIC_NOT_FOUND) {
                      return ReplyWithRoute(session, header, core::limits::kDefaultQueues,
                                            core::limits::kDefaultQueues);
                    }
                    if (reply.has_error()) return session.Refuse(header, reply.error());
                    const v1::TopicInfo& info = reply.get_topic().topic();
                    ReplyWithRoute(session, header, info.queues(), info.read_queues());
                  });
  return core::kAccepted;
}

core::Refusal GetClusterInfo(Request& request) {
  request.session.ReplyOk(
      request.frame, {},
      absl::StrCat(R"({"brokerAddrTable":{")", kBrokerName, R"(":)", BrokerJson(request.session),
                   R"(},"clusterAddrTable":{")", kClusterName, R"(":[")", kBrokerName, R"("]}})"));
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
