// What one trace reads from the index and the log, and how much work that has been.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "broker/core/ports.h"
#include "broker/core/state/state.h"

namespace escrow::core {

// A lookup that fails finds nothing, and sets `failure()`, which voids the whole trace.
class Lookups {
 public:
  Lookups(const State& state, History& history) : state_(state), history_(history) {}

  Trails& trails() { return history_.trails(); }
  // Gives an empty value in place of a failure.
  template <typename Value>
  Value Take(absl::StatusOr<Value> result) {
    ++steps_;
    failure_.Update(result.status());
    return result.ok() ? *std::move(result) : Value();
  }

  // These pointers are null if there is no such record, and valid for as long as this object.
  const records::Record* Read(Trails::Found found);
  const records::Record* FindOutcome(TransactionId id);

  std::optional<TopicEntry> FindEntry(TopicOffset place);
  // Empty if it is damaged, or retention has taken it.
  std::optional<v1::StoredMessage> ReadBody(Extent body);

  // For work that is done elsewhere.
  void Charge(std::size_t steps, std::size_t bytes = 0) {
    steps_ += steps;
    bytes_ += bytes;
  }
  // A page begins no further message once it has done its share, and no further group at four times
  // that.
  bool HasDoneShare(std::size_t times = 1) const {
    return steps_ >= times * kSteps || bytes_ >= times * kBytes;
  }
  const absl::Status& failure() const { return failure_; }

 private:
  static constexpr std::size_t kSteps = 1000;
  static constexpr std::size_t kBytes = std::size_t{4} << 20;

  const State& state_;
  History& history_;
  std::map<LogPosition, records::Record> records_;
  std::map<TransactionId, std::optional<records::Record>> outcomes_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
  absl::Status failure_;
};

}  // namespace escrow::core
