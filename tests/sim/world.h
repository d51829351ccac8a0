// Simulated time, and the record of a run.
#pragma once

#include <google/protobuf/message.h>

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <queue>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/strings/str_cat.h"
#include "tests/sim/scenario.h"

namespace escrow::sim {

inline constexpr Millis kWallClockAtStart(1'800'000'000'000);

// How often each noteworthy thing happened. The names are static strings.
using Tally = std::map<std::string_view, std::uint64_t>;

struct Report {
  // The first broken promise. Empty if there was none.
  std::string failure;
  // Of everything that the broker sent and when, and of its files at the end.
  std::uint32_t digest = 0;
  Tally tally;
};

struct RunOptions {
  int nodes = 1;
  // Gets every command, reply and fault.
  std::ostream* trace = nullptr;
  // The run fails only by what clients can see. See World::RequireRule().
  bool ignores_rules = false;
};

class World {
 public:
  using Event = absl::AnyInvocable<void()>;

  World(std::uint64_t seed, const RunOptions& options)
      : random(seed), scenario(Scenario::Draw(random, options.nodes)), options_(options) {}

  // Events of one instant happen in the order in which they were scheduled.
  void After(Millis delay, Event event);
  // Ends early at a failure.
  void RunFor(Millis duration);
  Millis now() const { return now_; }

  // What the broker's clocks show.
  core::Moment moment() const;
  void SetWallClockBy(Millis change);
  // The time that the cluster goes by has jumped, without a change of moment().
  void NoteJump(Millis change) { jumped_ += std::chrono::abs(change); }
  // Moves both clocks, as if the machines had slept.
  void Leap(Millis duration);
  // How far the wall clock has moved in all, in either direction.
  Millis clock_travel() const { return now_ + jumped_; }

  // The complaint may have Protobuf messages, which are printed only if it is needed.
  void Require(bool holds, const auto&... complaint) {
    if (!holds) Fail(absl::StrCat(Printable(complaint)...));
  }
  // For a rule of replication, which is judged by looking into the nodes.
  void RequireRule(bool holds, const auto&... complaint) {
    Require(holds || options_.ignores_rules, complaint...);
  }
  bool ignores_rules() const { return options_.ignores_rules; }
  void Fail(const std::string& complaint);
  bool has_failed() const { return !report_.failure.empty(); }

  void Count(std::string_view what);
  void Digest(absl::string_view bytes);
  bool is_tracing() const { return options_.trace != nullptr; }
  void Trace(const auto&... text) {
    if (is_tracing())
      *options_.trace << absl::StrCat(now_.count(), " ", text...) << '\n' << std::flush;
  }
  const Report& report() const { return report_; }

  Random random;
  const Scenario scenario;
  // Faults happen, and clients start new work, only while this is set.
  bool stormy = true;
  // After the storm, consumers with filters take only `kWantedTag` until this is set.
  bool takes_every_tag = false;
  // How often retention has given up a part of the log.
  std::uint64_t trims = 0;
  // From then on, retention may have given up what was not owed at any age.
  bool disk_was_tight = false;
  // Another program has left a broker less than its reserve.
  bool reserve_was_taken = false;
  // When a broker last had too little disk for decisions and acks.
  std::optional<Millis> out_of_reserve_at;
  // The highest `op_offset` with which a drainer has read an outbox.
  std::uint64_t outbox_read_at = 0;
  // By transaction id: what that was when a drainer first heard of the rollback.
  std::map<std::string, std::uint64_t> rollbacks_heard;
  // The scenario's until an operator raises it. A broker reads it when it starts.
  std::uint64_t retention_size = scenario.broker.retention.size;

 private:
  struct Due {
    Millis at{};
    std::uint64_t rank = 0;
    std::size_t slot = 0;

    auto operator<=>(const Due&) const = default;
  };

  template <typename T>
  static decltype(auto) Printable(const T& part) {
    if constexpr (std::is_base_of_v<google::protobuf::Message, T>) {
      return part.ShortDebugString();
    } else {
      return (part);
    }
  }

  const RunOptions options_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> agenda_;
  // By slot, so that sorting the agenda moves no event.
  std::vector<Event> events_;
  std::vector<std::size_t> free_slots_;
  std::uint64_t scheduled_ = 0;
  Millis now_{};
  Millis wall_skew_{};
  Millis slept_{};
  Millis jumped_{};
  Report report_;
};

}  // namespace escrow::sim
