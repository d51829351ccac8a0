#include "tests/sim/clients/queue_operator.h"

#include <array>

#include "absl/strings/substitute.h"

namespace escrow::sim {

void QueueOperator::Interfere() {
  static constexpr std::array kOperations{&QueueOperator::SetQueues, &QueueOperator::Seek,
                                          &QueueOperator::Pause,     &QueueOperator::ForgetFilter,
                                          &QueueOperator::Look,      &QueueOperator::Look};
  (this->*random().Among(kOperations))();
}

void QueueOperator::SetQueues() {
  if (!world_.scenario.changes_queues) return;
  client_.Post(absl::Substitute("create_topic { name: '$0' queues: $1 }", kTopics.front(),
                                random().OneOf({1, 3, 4, kMostQueues})));
}

void QueueOperator::Seek() {
  if (!world_.scenario.seeks) return;
  client_.Post(absl::Substitute("seek_group { group: '$0' topic: '$1' to { $2 } }", kQueueGroup,
                                kTopics.front(), random().Percent(15) ? "end: true" : ""));
}

void QueueOperator::Pause() { SetPaused(random().Percent(30)); }

void QueueOperator::SetPaused(bool paused) {
  client_.Post(absl::Substitute("configure_group { group: '$0' settings { paused: $1 } }",
                                kQueueGroup, paused));
}

void QueueOperator::ForgetFilter() {
  if (!world_.scenario.filters) return;
  client_.Post(absl::Substitute("forget_filter { group: '$0' topic: '$1' filter: '$2' }",
                                kQueueGroup, kTopics.front(), random().Among(kFilters)));
}

// At all that a queue still has, as a broadcast consumer does at its start.
void QueueOperator::Look() {
  client_.Post(absl::Substitute("pull_queue { group: '$0' topic: '$1' queue: $2 broadcast: true }",
                                kQueueGroup, kTopics.front(), random().Between(0, 3)));
  client_.Post(
      absl::Substitute("get_queues { group: '$0' topic: '$1' }", kQueueGroup, kTopics.front()));
  if (!world_.scenario.deletes || !world_.scenario.buries) return;
  client_.Post(absl::Substitute("pull_queue { group: '$0' topic: '$1' broadcast: true }",
                                kQueueGroup, kScratchTopic));
}

}  // namespace escrow::sim
