// What the group that reads by queue has sent back. Checks that each such message comes again or
// is a dead letter, and that nothing else does. It knows a message by its offset on its own topic.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "tests/sim/model/ledger.h"

namespace escrow::sim {

class QueueRetries {
 public:
  QueueRetries(World& world, Ledger& ledger, const Stamp& now)
      : world_(world), ledger_(ledger), now_(now) {}

  void OnSendBackAsked(const v1::SendBackRequest& request);
  void OnSentBack(const v1::SendBackRequest& request, const v1::SendBackResponse& response);
  // Of the retry topic.
  // From the group's own topic.
  void OnOriginal(const v1::Delivery& delivery);
  void OnPulled(const Execution& execution, const v1::PullQueueResponse& response);
  void OnLetters(const v1::ReadResponse& response);
  void OnRedriveAsked(const v1::RedriveRequest& request);

  // Empty if there is none.
  std::string FindDebt() const;

 private:
  struct Attempt {
    std::uint64_t origin = 0;
    std::uint32_t retries = 0;

    auto operator<=>(const Attempt&) const = default;
  };
  struct Failure {
    // Send-backs and redrives, each of which may make one copy or letter.
    std::size_t asked = 0;
    // By offset on the retry topic, when each was first seen.
    std::map<std::uint64_t, Stamp> copies;
    std::set<std::uint64_t> letters;
    bool must_have_died = false;
    std::int64_t expires_at_ms = 0;
  };
  struct DeadLetter {
    std::uint64_t origin = 0;
    Stamp redrive_asked = kNotYet;
    bool may_be_discarded = false;
  };

  Attempt AttemptOf(const v1::SendBackRequest& request) const;
  void RequireAskedFor(std::uint64_t origin);

  World& world_;
  Ledger& ledger_;
  const Stamp& now_;
  std::optional<std::uint32_t> retry_topic_id_;
  std::uint64_t retry_topic_end_ = 0;
  std::map<std::uint64_t, Failure> failures_;
  // By offset on the retry topic, and on the dead-letter topic.
  std::map<std::uint64_t, Attempt> copies_;
  std::map<std::uint64_t, DeadLetter> letters_;
  std::set<Attempt> promised_;
  std::set<Attempt> delivered_;
};

}  // namespace escrow::sim
