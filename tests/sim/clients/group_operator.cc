#include "tests/sim/clients/group_operator.h"

#include <array>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace escrow::sim {

void GroupOperator::Interfere() {
  static constexpr std::array kOperations{&GroupOperator::RedriveNowAndThen,
                                          &GroupOperator::RedriveNowAndThen,
                                          &GroupOperator::LetExpire,
                                          &GroupOperator::LimitAttempts,
                                          &GroupOperator::Seek,
                                          &GroupOperator::DeletePosition,
                                          &GroupOperator::UseAndDeleteTopic,
                                          &GroupOperator::ChangeFilters};
  (this->*random().Among(kOperations))();
}

void GroupOperator::LetExpire() {
  if (!world_.scenario.lets_expire) return;
  const char* group = world_.scenario.buries ? kConsumerGroups.front() : kConsumerGroups.back();
  client_.Post(absl::Substitute("configure_group { group: '$0' settings { let_expire: $1 } }",
                                group, random().Percent(80)));
}

void GroupOperator::LimitAttempts() {
  if (!world_.scenario.buries) return;
  client_.Post(absl::Substitute("configure_group { group: '$0' settings { max_attempts: $1 } }",
                                kConsumerGroups.front(), random().Between(1, 3)));
}

void GroupOperator::LiftLimitsOnAttempts() {
  for (const std::string group : kConsumerGroups) {
    if (world_.scenario.buries && group == kConsumerGroups.front()) continue;
    client_.Post(
        absl::Substitute("configure_group { group: '$0' settings { max_attempts: 0 } }", group));
  }
}

void GroupOperator::Seek() {
  if (!world_.scenario.seeks) return;
  const char* group = random().Among(kConsumerGroups);
  const char* topic = random().OneOf({kTopics[0], kTopics[0], kTopics[1]});
  client_.Post(absl::Substitute("seek_group { group: '$0' topic: '$1' to { $2 } }", group, topic,
                                random().Percent(15) ? "end: true" : ""));
}

void GroupOperator::DeletePosition() {
  if (!world_.scenario.deletes || !random().Percent(30)) return;
  client_.Post(absl::Substitute("delete_group { group: '$0' topic: '$1' discard_owed: true }",
                                random().Among(kConsumerGroups), kTopics.front()));
}

void GroupOperator::UseAndDeleteTopic() {
  if (!world_.scenario.deletes || !world_.scenario.buries) return;
  client_.Post(
      random().Percent(60)
          ? absl::Substitute("send { messages { topic: '$0' } }", kScratchTopic)
          : absl::Substitute("delete_topic { name: '$0' discard_owed: true }", kScratchTopic));
}

void GroupOperator::ChangeFilters() {
  if (!world_.scenario.filters) return;
  const char* group = kConsumerGroups.back();
  client_.Post(
      random().Percent(60)
          ? absl::Substitute("forget_filter { group: '$0' topic: '$1' filter: '$2' }", group,
                             kTopics.front(), random().Among(kFilters))
          : absl::Substitute("configure_group { group: '$0' settings { keep_unmatched: $1 } }",
                             group, random().Percent(70)));
}

void GroupOperator::RedriveNowAndThen() {
  if (random().Percent(world_.scenario.redrives)) Redrive();
}

void GroupOperator::Redrive() {
  if (world_.scenario.buries) Redrive(kConsumerGroups.front());
  if (world_.scenario.filters) Redrive(kConsumerGroups.back());
  if (world_.scenario.queue_consumers > 0) Redrive(kQueueGroup);
}

void GroupOperator::Redrive(const std::string& group) {
  const auto post = [=, this](const std::vector<std::uint64_t>& offsets, bool discard,
                              const auto& on_reply) {
    client_.Post(absl::Substitute("redrive { group: '$0' offsets: [$1] discard: $2 }", group,
                                  absl::StrJoin(offsets, ", "), discard),
                 on_reply);
  };
  const auto discard_orphans = [=](const v1::Reply& reply) {
    for (const v1::RedriveResponse::Refusal& refusal : reply.redrive().refusals()) {
      if (refusal.error().code() != v1::Error::TOPIC_NOT_FOUND) continue;
      post({refusal.offset()}, true, [](const v1::Reply& /*reply*/) {});
    }
  };
  const auto choose = [=, this](const v1::Reply& reply) {
    std::vector<std::uint64_t> offsets;
    for (const v1::Delivery& letter : reply.read().deliveries()) {
      if (!world_.stormy || random().Percent(60)) offsets.push_back(letter.offset());
    }
    if (!offsets.empty()) post(offsets, world_.stormy && random().Percent(10), discard_orphans);
  };
  client_.Post(absl::Substitute("read { topic: '%DLQ%$0' owed_to: '$0' max_messages: 256 }", group),
               choose);
}

}  // namespace escrow::sim
