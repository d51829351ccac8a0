#include "tests/sim/model/queues.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "tests/sim/model/expiry.h"

namespace escrow::sim {

bool Queues::Judges(const v1::Command& command) {
  const std::array groups{&command.seek_group().group(), &command.configure_group().group(),
                          &command.forget_filter().group(), &command.redrive().group(),
                          &command.read().owed_to()};
  return command.has_pull_queue() || command.has_queue_offsets() || command.has_join_group() ||
         command.has_lock_queues() || command.has_send_back() || command.has_get_queues() ||
         command.has_create_topic() || std::ranges::any_of(groups, [](const std::string* group) {
           return *group == kQueueGroup;
         });
}

void Queues::OnStart() {
  if (!world_.scenario.is_cluster()) claims_.OnRestart(now_);
}

void Queues::OnCommand(const v1::Command& command) {
  for (const auto& [number, offset] : command.queue_offsets().commits()) {
    std::uint64_t& highest = queues_[{command.queue_offsets().topic(), number}].highest_asked;
    highest = std::max(highest, offset);
  }
  if (command.has_create_topic()) numbers_of_queues_.insert(command.create_topic().queues());
  if (command.has_lock_queues()) locks_.OnAsked(command.lock_queues());
  if (command.has_send_back()) retries_.OnSendBackAsked(command.send_back());
  if (const auto& place = command.send_back().place(); command.send_back().has_place())
    sent_back_.try_emplace({place.topic_id(), place.offset()}, SentBack{now_, world_.trims});
  if (command.has_redrive()) retries_.OnRedriveAsked(command.redrive());
  if (command.has_forget_filter()) claims_.OnForgetAsked(command.forget_filter().filter(), now_);
  if (command.has_configure_group() && !command.configure_group().settings().paused())
    resumes_.OnAsked(world_, now_);
  if (command.has_seek_group()) seeks_.OnAsked(world_, now_);
  if (command.seek_group().to().end()) {
    claims_.OnSkipAsked(now_);
    may_have_skipped_ = true;
  }
}

void Queues::OnAnswered(const Execution& execution) {
  claims_.OnAnswered(execution.stamp, now_);
  seeks_.OnAnswered(execution.stamp, now_);
  resumes_.OnAnswered(execution.stamp, now_);
  locks_.OnAnswered(execution);
}

void Queues::OnAccepted(const Execution& execution, const v1::Reply& reply) {
  const v1::Command& command = execution.command;
  switch (command.request_case()) {
    case v1::Command::kPullQueue:
      return OnPulled(execution, reply.pull_queue());
    case v1::Command::kQueueOffsets:
      subscribed_.try_emplace(command.queue_offsets().topic(), now_);
      if (command.queue_offsets().has_filter()) {
        world_.Count("filter of a member that does not pull");
        NoteFilter(execution, command.queue_offsets().filter().tags());
      }
      for (std::uint32_t number = 0; const std::uint64_t offset : reply.queue_offsets().offsets())
        OnOffset(execution, command.queue_offsets().topic(), number++, offset);
      return;
    case v1::Command::kGetQueues:
      for (std::uint32_t number = 0; const auto& queue : reply.get_queues().queues())
        OnOffset(execution, command.get_queues().topic(), number++, queue.offset());
      return;
    case v1::Command::kJoinGroup:
      return world_.Require(std::ranges::is_sorted(reply.join_group().client_ids()) &&
                                std::ranges::count(reply.join_group().client_ids(),
                                                   command.join_group().client_id()) == 1,
                            command.join_group().client_id(),
                            " has joined, and is not once among the members");
    case v1::Command::kLockQueues:
      return locks_.OnLocked(execution, reply.lock_queues());
    case v1::Command::kSendBack:
      return OnSentBack(execution, reply.send_back());
    case v1::Command::kRead:
      return retries_.OnLetters(reply.read());
    case v1::Command::kRedrive:
      for (const v1::RedriveResponse::Refusal& refusal : reply.redrive().refusals()) {
        world_.Require(refusal.error().code() == v1::Error::RETRY_LATER,
                       "promise 9: a letter stays dead: ", refusal.error().message());
      }
      return;
    case v1::Command::kConfigureGroup:
      if (!command.configure_group().settings().paused()) return;
      pause_ = {.asked = execution.stamp, .answered = now_};
      return world_.Count("pause of a group that reads by queue");
    case v1::Command::kCreateTopic:
      return world_.Count("new number of queues");
    default:
      return;
  }
}

void Queues::OnPulled(const Execution& execution, const v1::PullQueueResponse& response) {
  const v1::PullQueueRequest& request = execution.command.pull_queue();
  if (request.topic() == kScratchTopic) return OnScratchPulled(execution, response);
  const auto& deliveries = response.deliveries();
  world_.Require(response.damaged().empty(), "promise 6: a pull found a message damaged");
  world_.Require(
      deliveries.empty() || pause_.answered > execution.stamp || resumes_.MayFollow(pause_.asked),
      "a delivery to a paused group");
  if (response.moved()) {
    world_.Count("consumer moved by a seek");
    return world_.Require(
        deliveries.empty() && request.topic() != kRetryTopic && seeks_.MayFollow(0),
        "a consumer was moved without a seek");
  }
  std::uint64_t next = request.offset();
  for (const v1::Delivery& delivery : deliveries) {
    world_.Require(std::exchange(next, delivery.offset() + 1) <= delivery.offset(),
                   "a queue's offsets do not rise at ", delivery.offset());
    if (!request.broadcast()) {
      queues_[{request.topic(), request.queue()}].messages.emplace(
          delivery.offset(), delivery.stored().message().expires_at_ms());
    }
  }
  world_.Require(next <= response.next_offset(), "a pull's next offset goes back");
  if (request.topic() == kRetryTopic) return retries_.OnPulled(execution, response);
  if (!request.broadcast())
    NoteFilter(execution, request.has_filter() ? request.filter().tags() : "*");
  for (const v1::Delivery& delivery : deliveries) {
    OnDelivered(request, delivery);
    RequireUnexpired(world_, execution, delivery.stored().message());
    retries_.OnOriginal(delivery);
  }
}

void Queues::OnScratchPulled(const Execution& execution, const v1::PullQueueResponse& response) {
  if (scratch_end_.offset > 0 && scratch_end_.answered < execution.stamp &&
      response.topic_id() != scratch_id_) {
    world_.Count("topic that goes on from a deleted one");
    world_.Require(response.first_offset() >= scratch_end_.offset,
                   "promise 6: a topic gives out the offsets of a deleted one again");
  }
  if (response.end_offset() <= scratch_end_.offset) return;
  scratch_end_ = {execution.stamp, now_, response.end_offset()};
  scratch_id_ = response.topic_id();
}

void Queues::OnSentBack(const Execution& execution, const v1::SendBackResponse& response) {
  const v1::SendBackRequest& request = execution.command.send_back();
  retries_.OnSentBack(request, response);
  if (!request.has_place() || response.dead_letter()) return;
  SentBack& first = sent_back_.at({request.place().topic_id(), request.place().offset()});
  if (first.copied < execution.stamp && first.trims == world_.trims &&
      !seeks_.MayFollow(first.asked)) {
    world_.Count("repeated send-back");
    world_.Require(response.copied_bytes() == 0, "promise 5: offset ", request.place().offset(),
                   " was copied for a retry twice");
  }
  first.copied = std::min(first.copied, now_);
}

void Queues::NoteFilter(const Execution& execution, const std::string& tags) {
  claims_.OnSubscribed(execution.stamp, now_);
  // A node's clock may run fast. The default is longer than any run pulls for.
  const Millis memory = world_.scenario.broker.core.filter_memory;
  if (memory < 1h && world_.scenario.filters)
    claims_.ForgetUnusedSince(world_.clock_travel() - (memory / 2));
  claims_.OnFilterUsed(tags, execution.stamp, execution.travel, now_);
}

void Queues::OnDelivered(const v1::PullQueueRequest& request, const v1::Delivery& delivery) {
  const Work& work = ledger_.OnVisible(request.topic(), delivery);
  const v1::Message& message = delivery.stored().message();
  world_.Count(request.broadcast() ? "broadcast delivery" : "delivery by queue");
  world_.Require(!request.has_filter() || Wants(request.filter().tags(), message.tag()), work.name,
                 " passed a filter that it does not match");
  const auto [known, is_new] = queue_of_offset_.try_emplace(delivery.offset(), request.queue());
  world_.Require(known->second == request.queue(), work.name, " is in two queues");
  if (is_new) RequireSendersQueue(message, request.queue());
  if (!request.broadcast()) delivered_.emplace(work.name, delivery.stored().part());
}

// The number of queues counts at the send, and again at the release.
void Queues::RequireSendersQueue(const v1::Message& message, std::uint32_t queue) {
  if (message.has_queue()) {
    bool is_possible = false;
    for (const std::uint32_t at_send : numbers_of_queues_) {
      for (const std::uint32_t at_release : numbers_of_queues_)
        is_possible |= message.queue() % at_send % at_release == queue;
    }
    world_.Require(is_possible, message.keys(0), " is not in its sender's queue");
  } else if (!message.ordering_key().empty() && numbers_of_queues_.size() == 1) {
    world_.Require(queue_of_key_.try_emplace(message.ordering_key(), queue).first->second == queue,
                   message.keys(0), " is not in the queue of its ordering key");
  }
}

void Queues::OnOffset(const Execution& execution, const std::string& topic, std::uint32_t number,
                      std::uint64_t offset) {
  Queue& queue = queues_[{topic, number}];
  const bool is_sought = topic != kRetryTopic;
  for (const Revealed& before : queue.committed) {
    if (before.answered > execution.stamp || before.offset <= offset) continue;
    world_.Require(is_sought && seeks_.MayFollow(before.asked), "promises 1 and 7: queue ", number,
                   " of ", topic, " went back from ", before.offset, " to ", offset);
  }
  if (queue.committed.empty() || queue.committed.back().offset != offset)
    queue.committed.push_back({execution.stamp, now_, offset});

  const auto unfinished =
      std::find_if(queue.messages.lower_bound(queue.highest_asked), queue.messages.end(),
                   [&](const auto& got) { return !MayHaveExpired(world_, got.second); });
  world_.Require(unfinished == queue.messages.end() || offset <= unfinished->first ||
                     (is_sought && may_have_skipped_),
                 "promise 6: queue ", number, " of ", topic, " has passed a message uncommitted");
}

void Queues::OnRefused(const Execution& execution, const v1::Error& error) {
  if (error.code() == v1::Error::INVALID_FILTER && execution.command.has_pull_queue())
    world_.Count("queue that waits for another filter");
  world_.Require(MayRefuse(execution, error), "promise 8: ", execution.command,
                 " was refused: ", error.message());
}

bool Queues::MayRefuse(const Execution& execution, const v1::Error& error) const {
  const v1::Command& command = execution.command;
  const std::string topic = command.pull_queue().topic() + command.queue_offsets().topic() +
                            command.lock_queues().topic();
  const auto subscribed = subscribed_.find(topic.empty() ? kTopics.front() : topic);
  const bool is_new = subscribed == subscribed_.end() || subscribed->second > execution.stamp;
  switch (error.code()) {
    case v1::Error::RETRY_LATER:
      return is_new || command.has_send_back() || command.has_pull_queue() ||
             command.has_join_group();
    case v1::Error::STORAGE_FULL:
      return is_new || command.has_send_back();
    case v1::Error::GROUP_NOT_FOUND:
      return is_new;
    case v1::Error::TOPIC_NOT_FOUND:
      return is_new || command.has_read();
    case v1::Error::INVALID_FILTER:
      return command.pull_queue().has_filter() || command.has_forget_filter();
    case v1::Error::IN_USE:
      return command.has_forget_filter();
    case v1::Error::INVALID_ARGUMENT:  // A topic that has never had a message can lose queues.
      return numbers_of_queues_.size() > 1 && absl::StrContains(error.message(), "has no queue");
    case v1::Error::TOO_LATE:  // Another consumer has finished it.
      return command.has_send_back();
    default:
      return false;
  }
}

std::string Queues::FindDebt() const {
  for (const auto& [name, work] : ledger_.works()) {
    const bool committed = work.outcome == v1::OUTCOME_COMMIT;
    const bool rolled_back = work.outcome == v1::OUTCOME_ROLLBACK && work.was_pending;
    for (std::uint32_t part = 0; (committed || rolled_back) && part < work.messages.size();
         ++part) {
      const v1::Message& message = work.messages[part];
      if (message.topic() == kTopics.front() && message.on_rollback() == rolled_back &&
          claims_.Cover(message.tag(), committed ? work.commit_asked : work.first_executed) &&
          !MayHaveExpired(world_, message.expires_at_ms()) &&
          !ledger_.releases().MayBeDropped({&work, part}) && !delivered_.contains({name, part})) {
        return absl::StrCat("part ", part, " of ", name, " is owed to ", kQueueGroup);
      }
    }
  }
  return retries_.FindDebt();
}

}  // namespace escrow::sim
