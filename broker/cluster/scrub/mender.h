// Goes through each segment that is suspected of damage, and replaces what is damaged with a peer's
// bytes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/cluster/node_context.h"
#include "broker/cluster/scrub/copies.h"
#include "storage/mend/inspect.h"

namespace escrow::cluster {

// It takes bytes only from a peer whose log is matched with this one that far, and waits until they
// are committed, unless it is a leader whose first commit the damage may be holding up.
// A *visit* goes through one segment, and ends by telling the readers who have reported damage
// there what has come of it. A segment counts as damaged until a visit finds nothing on the disk.
class Mender {
 public:
  explicit Mender(NodeContext& context) : context_(context) {}

  // Has the segment visited soon, unless a visit is planned already.
  void Suspect(LogPosition position);
  void OnFetched(LinkId link, peers::Fetched& fetched);
  // Starts at most one job.
  void Step(const Copies& copies);

  bool is_busy() const { return is_busy_; }
  bool is_asking() const { return visit_ && visit_->request; }
  std::uint64_t damaged_segments() const;
  std::uint64_t mended_segments() const { return mended_segments_; }
  // This follower's replay waits for bytes that the leader's retention has deleted.
  struct DeadEnd {
    LogPosition damage{};
    LogPosition leaders_start{};
  };
  std::optional<DeadEnd> TakeDeadEnd() { return std::exchange(dead_end_, std::nullopt); }

 private:
  struct Case {
    core::Deadline due;
    // Before the visit after the next.
    core::Millis pause{};
    bool is_damaged = false;
    std::optional<storage::Prospect> logged;
  };
  // A damaged batch, at the visit's cursor.
  struct Spot {
    std::uint64_t bytes = 0;
    std::set<std::string> asked;
  };
  struct Request {
    std::uint64_t id = 0;
    Copies::Peer peer;
    core::Deadline expires_at;
    std::optional<peers::Fetched> answer;
  };
  struct Visit {
    LogPosition base{};
    LogPosition cursor{};
    // Known from the first read on.
    std::optional<LogPosition> end;
    core::Deadline began;
    std::vector<Extent> reports;
    std::optional<Spot> spot;
    std::optional<Request> request;
    std::set<std::string> silent;
    bool has_found = false;
    bool has_left = false;
    // Some copy has not had its say.
    bool awaits_peer = false;
  };

  void Review(const Copies& copies);
  void Begin();
  void Inspect();
  void OnInspected(const storage::Inspection& found);
  bool AwaitAnswer(const Copies& copies);
  void Ask(const Copies& copies);
  void Mend(const Copies& copies);
  void Skip();
  void Abandon(const absl::Status& cause);
  void Finish(bool leads);
  // `work` takes the log, and `then` what it gives.
  void Run(auto work, auto then);

  NodeContext& context_;
  // By the segment's base.
  std::map<LogPosition, Case> cases_;
  std::optional<Visit> visit_;
  Copies::Term term_;
  std::vector<LinkId> links_;
  std::uint64_t last_request_ = 0;
  std::uint64_t mended_segments_ = 0;
  bool is_busy_ = false;
  std::optional<DeadEnd> dead_end_;
};

}  // namespace escrow::cluster
