#include "broker/api/rocketmq/remoting/handlers/handlers.h"

#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

core::Refusal Dispatch(Request& request) {
  using enum RequestCode;
  // clang-format off
  switch (static_cast<RequestCode>(request.frame.code)) {
    case kSend: case kSendV2: case kSendBatch: return Send(request);
    case kEndTransaction:                      return EndTransaction(request);
    case kSendBack:                            return SendBack(request);
    case kPull: case kLitePull:                return Pull(request);
    case kCheckFilter:                         return CheckFilter(request);
    case kQueryOffset:                         return QueryOffset(request);
    case kCommitOffset:                        return CommitOffset(request);
    case kMinOffset: case kMaxOffset:          return GetOffsetBound(request);
    case kOffsetAtTime:                        return GetOffsetAtTime(request);
    case kHeartbeat:                           return TakeHeartbeat(request);
    case kUnregister:                          return Unregister(request);
    case kListMembers:                         return ListMembers(request);
    case kLockQueues: case kUnlockQueues:      return LockQueues(request);
    case kRoute:                               return GetRoute(request);
    case kClusterInfo:                         return GetClusterInfo(request);
    case kBrokerStatistics:                    return GetBrokerStatistics(request);
    case kListTopics:                          return ListTopics(request);
    case kUpdateTopic:                         return UpdateTopic(request);
    case kPutNameServerValue:                  return PutNameServerValue(request);
    case kTopicConfig:                         return GetTopicConfig(request);
    case kTopicStatistics:                     return GetTopicStatistics(request);
    case kGroupsOfTopic:                       return ListGroupsOfTopic(request);
    case kConsumerConnections:                 return ListConsumerConnections(request);
    case kConsumerProgress:                    return GetConsumerProgress(request);
    case kResetOffset:                         return ResetOffset(request);
    default:                                   return RefuseUnsupported(request.frame.code);
  }
  // clang-format on
}

}  // namespace

void Serve(Request& request) {
  core::Refusal refusal = request.session.Admit(request.frame);
  if (!refusal || AsksForTemplateRoute(request.frame)) refusal = Dispatch(request);
  if (refusal) request.session.Refuse(request.frame, *refusal);
}

std::string QueueJson(absl::string_view topic, std::uint64_t queue) {
  return absl::StrCat(R"({"brokerName":")", kBrokerName, R"(","queueId":)", queue, R"(,"topic":)",
                      JsonString(topic), "}");
}

}  // namespace escrow::api::rocketmq::remoting
