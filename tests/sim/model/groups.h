// What each consumer group has been given and has acknowledged. Checks promises 4, 6 and 7.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tests/sim/model/ledger.h"

namespace escrow::sim {

class Groups {
 public:
  // A delayed or ordered message can wait for its time, or for an undecided transaction.
  enum class Debts : std::uint8_t { kThatCannotWait, kAll };

  Groups(World& world, Ledger& ledger, const Stamp& now)
      : world_(world), ledger_(ledger), now_(now) {}

  void OnAck(const v1::AckRequest& request);
  void OnStaged(const v1::StageRequest& request, const Work& work);
  void OnConfigure(const v1::ConfigureGroupRequest& request);

  // `asked` is when the command was executed.
  void OnPulled(const v1::PullRequest& request, const v1::PullResponse& response, Stamp asked);
  void OnAcked(const v1::AckRequest& request, const v1::ReceiptsResponse& response);
  void OnListed(const v1::ListGroupsResponse& response);

  // Names a committed message that a group is owed and has not acknowledged. Empty if there is
  // none.
  std::string FindDebt(Debts debts) const;
  // Once the groups have nothing left: what they missed must have been counted as expired.
  void RequireLossesCounted(const v1::ListGroupsResponse& response);
  // A message whose ack was committed has no other committed ack, and never came again.
  void RequireStagedAcksFinal();

 private:
  using Part = std::pair<std::string, std::uint32_t>;
  struct Delivered {
    Part part;
    std::string ordering_key;
    std::set<std::uint32_t> attempts;
    // The highest attempt that an ack has named, and when an ack was first confirmed.
    std::uint32_t acked_attempt = 0;
    Stamp acked = kNotYet;
    // The transactions that have staged its ack, and of which attempt.
    std::vector<std::pair<const Work*, std::uint32_t>> holders;

    bool MayBeAckedInTransaction() const;
    bool MayAwaitACheck() const;
  };
  struct Reader {
    // What is committed from here on is owed to it.
    Stamp subscribed = kNotYet;
    std::map<std::uint64_t, Delivered> by_offset;
    std::set<Part> finished;
    // Empty for any.
    std::string tag;
  };
  struct Receipt {
    Reader* reader = nullptr;
    Delivered* delivered = nullptr;
    std::uint32_t attempt = 0;
  };

  void ExcuseWhatAwaitsChecks(const Reader& reader, std::set<Part>& owed) const;
  std::vector<Part> Unfinished(const std::string& topic, const Reader& reader, Debts debts) const;
  void RequireOneAtATime(const Reader& reader, const v1::Delivery& delivery);

  World& world_;
  Ledger& ledger_;
  const Stamp& now_;
  // By group and topic.
  std::map<std::pair<std::string, std::string>, Reader> readers_;
  std::map<std::string, Receipt> receipts_;
  // The groups that have ever let messages expire.
  std::set<std::string> lenient_;
};

}  // namespace escrow::sim
