// Judges all that concerns the group which reads by queue:
//   - A committed message reaches it, unless no recent filter wanted it or a seek skipped it.
//   - A message is in one queue, always the same, and in the one that its sender asked for.
//   - A pull gives rising offsets, and only what its filter matches.
//   - A committed offset goes back only by a seek, and passes a message only when a consumer asks.
// queue_locks.h and queue_retries.h have the rest.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/model/queue_locks.h"
#include "tests/sim/model/queue_retries.h"
#include "tests/sim/model/reader.h"

namespace escrow::sim {

class Queues {
 public:
  Queues(World& world, Ledger& ledger, const Stamp& now)
      : world_(world), ledger_(ledger), now_(now) {}

  static bool Judges(const v1::Command& command);

  // A broker has started, or a node has begun to lead.
  void OnStart();
  void OnCommand(const v1::Command& command);
  // Whether it was accepted or not.
  void OnAnswered(const Execution& execution);
  void OnAccepted(const Execution& execution, const v1::Reply& reply);
  void OnRefused(const Execution& execution, const v1::Error& error);

  // Names a message that the group is owed and has not got. Empty if there is none.
  std::string FindDebt() const;

 private:
  struct Revealed {
    Stamp asked = 0;
    Stamp answered = 0;
    std::uint64_t offset = 0;
  };
  struct Queue {
    // Those that the group has got from it, with their times of expiry.
    std::map<std::uint64_t, std::int64_t> messages;
    std::uint64_t highest_asked = 0;
    std::vector<Revealed> committed;
  };

  struct SentBack {
    // When it was first asked for, and World::trims then.
    Stamp asked = 0;
    std::uint64_t trims = 0;
    Stamp copied = kNotYet;
  };

  void OnPulled(const Execution& execution, const v1::PullQueueResponse& response);
  void OnScratchPulled(const Execution& execution, const v1::PullQueueResponse& response);
  void OnSentBack(const Execution& execution, const v1::SendBackResponse& response);
  void NoteFilter(const Execution& execution, const std::string& tags);
  void OnDelivered(const v1::PullQueueRequest& request, const v1::Delivery& delivery);
  void RequireSendersQueue(const v1::Message& message, std::uint32_t queue);
  void OnOffset(const Execution& execution, const std::string& topic, std::uint32_t number,
                std::uint64_t offset);
  bool MayRefuse(const Execution& execution, const v1::Error& error) const;

  World& world_;
  Ledger& ledger_;
  const Stamp& now_;
  QueueLocks locks_{world_, now_};
  QueueRetries retries_{world_, ledger_, now_};

  // By topic and number.
  std::map<std::pair<std::string, std::uint32_t>, Queue> queues_;
  // By topic, when the group was first known to read it.
  std::map<std::string, Stamp> subscribed_;
  // By topic id and offset.
  std::map<std::pair<std::uint32_t, std::uint64_t>, SentBack> sent_back_;
  // The furthest end of kScratchTopic, and that topic's id then.
  Revealed scratch_end_;
  std::uint32_t scratch_id_ = 0;

  // The rest is of the group's own topic.
  std::set<std::uint32_t> numbers_of_queues_{4};
  std::map<std::uint64_t, std::uint32_t> queue_of_offset_;
  std::map<std::string, std::uint32_t> queue_of_key_;
  std::set<Part> delivered_;
  Claims claims_;
  Undoings seeks_;
  bool may_have_skipped_ = false;
  Undoings resumes_;
  Revealed pause_{.answered = kNotYet};
};

}  // namespace escrow::sim
