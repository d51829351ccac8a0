// Which messages a consumer group is sure to be owed on one topic: those that were committed after
// it had subscribed, and that a filter wants which it has remembered ever since.
#pragma once

#include <map>
#include <string>

#include "tests/sim/model/execution.h"
#include "tests/sim/world.h"

namespace escrow::sim {

// For the filters of the simulation: tags, or one of `kSelectors`.
bool Wants(const std::string& filter, const std::string& tag);

class Claims {
 public:
  // A group that keeps what no filter wants has, in effect, this filter.
  static constexpr const char* kKeepsUnmatched = "*, by the setting";

  // An operator's command that gives claims up may take effect at any time until it is answered.
  void OnSkipAsked(Stamp now);
  void OnForgetAsked(const std::string& filter, Stamp now);
  void OnAnswered(Stamp asked, Stamp now);
  // No command from before can take effect any more.
  void OnRestart(Stamp now);

  // A command that was executed at `asked`, when the clock had travelled so far, has been answered.
  void OnSubscribed(Stamp asked, Stamp now);
  void OnFilterUsed(const std::string& filter, Stamp asked, Millis asked_at, Stamp now);
  void ForgetUnusedSince(Millis travel);

  // Whether a message with this tag is owed if it was committed at this moment or later.
  bool Cover(const std::string& tag, Stamp committed) const;
  // Whether the group may have been moved past what it was given at this moment.
  bool MayHaveSkipped(Stamp asked) const { return asked <= skipped_until_; }

 private:
  struct Filter {
    Stamp since = 0;
    Millis last_used{};
  };

  bool IsUndisturbed(Stamp asked) const { return open_.empty() && asked > disturbed_; }

  Stamp subscribed_ = kNotYet;
  std::map<std::string, Filter> filters_;
  // Of the commands that give claims up: whether each is a skip, and when the last was answered.
  std::map<Stamp, bool> open_;
  Stamp disturbed_ = 0;
  Stamp skipped_until_ = 0;
};

}  // namespace escrow::sim
