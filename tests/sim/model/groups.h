// What each consumer group has been given and has acknowledged. Checks promises 4, 6, 7 and 9.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tests/sim/model/ledger.h"
#include "tests/sim/model/reader.h"

namespace escrow::sim {

class Groups {
 public:
  // A message can wait for its time, for an undecided transaction with its key, or for a filter.
  enum class Debts : std::uint8_t { kThatCannotWait, kAll };

  Groups(World& world, Ledger& ledger, const Stamp& now)
      : world_(world), ledger_(ledger), now_(now) {}

  // A broker has started, or a node has begun to lead.
  void OnStart();
  void OnCommand(const v1::Command& command);
  void OnStaged(const v1::StageRequest& request, const Work& work);
  // Whether it was accepted or not.
  void OnAnswered(const Execution& execution);

  void OnPulled(const Execution& execution, const v1::PullResponse& response);
  void OnAcked(const v1::AckRequest& request, const v1::ReceiptsResponse& response);
  void OnConfigured(const Execution& execution);
  void OnRead(const v1::ReadRequest& request, const v1::ReadResponse& response);
  void OnRedriven(const v1::RedriveRequest& request, const v1::RedriveResponse& response);
  void OnListed(const v1::ListGroupsResponse& response);

  // This is in traces.cc.
  void OnTraced(const Execution& execution, const v1::TraceResponse& response);

  // The rest is in debts.cc.

  // Names a committed message that a group is owed and has not acknowledged. Empty if there is
  // none.
  std::string FindDebt(Debts debts) const;
  // Once the groups have nothing left: what they missed must have been counted as expired.
  void RequireLossesCounted(const v1::ListGroupsResponse& response);
  // Once every dead letter has been seen: the checks of each round that had to wait for that.
  void RequireRoundsEndedWell();

 private:
  struct Receipt {
    Round* round = nullptr;
    std::uint32_t attempt = 0;
  };

  void OnRedriveAsked(const v1::RedriveRequest& request);
  Round& OnDelivered(const Execution& execution, Reader& reader, const v1::Delivery& delivery);
  // Whether the pull names a receipt of an earlier message with its ordering key.
  bool Follows(const v1::PullRequest& request, const Round& round) const;
  void RequireOneAtATime(Reader& reader, Round& own);
  bool MayBury(const std::string& group) const;

  std::set<Part> Owed(const std::string& topic, const Reader& reader, Debts debts) const;
  std::vector<Part> Unfinished(const std::string& group, const std::string& topic,
                               const Reader& reader, Debts debts) const;
  void RequireStagedAcksFinal(const Round& round);
  void RequireBlamedAlone(const Reader& reader, const Round& round);

  void RequireTrueState(const Execution& execution, const Work& work, std::uint32_t part,
                        const v1::MessageTrace& message);
  void RequireTrueFates(const Execution& execution, const Part& part, const v1::GroupTrace& trace);

  World& world_;
  Ledger& ledger_;
  const Stamp& now_;
  // By group and topic.
  std::map<std::pair<std::string, std::string>, Reader> readers_;
  std::map<std::string, Receipt> receipts_;
  // By group and offset on its dead-letter topic. Null for those of kScratchTopic.
  std::map<std::pair<std::string, std::uint64_t>, Letter*> letters_;
  // The groups that have ever let messages expire.
  std::set<std::string> lenient_;
  std::set<Stamp> starts_;
};

}  // namespace escrow::sim
