// What is known of each send and transaction. Checks promises 1 to 5.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/databases.h"
#include "tests/sim/model/releases.h"

namespace escrow::sim {

class Ledger {
 public:
  Ledger(World& world, const Stamp& now) : world_(world), now_(now) {}

  // Gives whether the broker sees this work for the first time.
  bool OnSend(const v1::SendRequest& request);
  bool OnPrepare(const v1::PrepareRequest& request);
  // The send that an operator's resend of the transaction amounts to.
  v1::SendRequest ResendOf(const std::string& id);
  // Gives the work if the request adds to it for the first time.
  const Work* OnStage(const v1::StageRequest& request);
  void OnDecisionAsked(const std::string& id, v1::Outcome outcome, bool by_operator);
  // A "roll back" from a keyless client, which is final only if that is the sender.
  void OnKeylessRollback(const std::string& id, std::uint64_t client);
  // XA's prepare.
  void OnVoteAsked(const std::string& id);

  // `asked` is when the command was executed.
  void OnSent(const v1::SendRequest& request, const v1::SendResponse& response);
  // Comes after all else that a reply shows. It ignores all but prepares from an outbox.
  void OnDrainAnswered(const v1::PrepareRequest& request, bool is_refused);
  // Of a send or a prepare.
  void OnRefused(const std::string& name, const v1::Error& error);
  void OnState(const std::string& id, v1::TransactionState state, Stamp asked);
  void OnOutcome(const std::string& id, v1::Outcome outcome);
  // The broker has given up its right to roll the work back, and nobody has asked it to.
  void OnPromised(const std::string& id);
  void OnDecided(const std::string& id, v1::Outcome outcome, const v1::DecideResponse& response,
                 Stamp asked);
  void OnUnconfirmed(const v1::DecideRequest& request, Stamp asked);
  void OnDecision(const std::string& id, const v1::Decision& decision);
  void OnConflict(const std::string& id, v1::Outcome refused, const v1::Decision& decision,
                  bool by_operator);
  void OnDismissed(const std::string& id);
  void OnNothingToDismiss(const std::string& id, Stamp asked);
  void OnUnknown(const std::string& id, Stamp asked);
  void OnShown(const v1::GetTransactionResponse& response, Stamp asked);
  void OnListed(const v1::ListTransactionsResponse& response, Stamp asked);
  void OnChecked(const v1::Check& check, Stamp broker_started);
  void OnTopicEnd(const std::string& topic, std::uint64_t end, Stamp asked);
  // Gives the work that the message is part of.
  const Work& OnVisible(const std::string& topic, const v1::Delivery& delivery);

  // Once nothing is undecided: works out the outcomes that no reply told, and compares them all.
  void CloseAgainst(const Databases& databases);

  const std::map<std::string, Work>& works() const { return works_; }
  Releases& releases() { return releases_; }

 private:
  using Placements = google::protobuf::RepeatedPtrField<v1::Placement>;

  Work& Named(const std::string& name);
  void AllowDecision(Work& work, v1::Outcome outcome);
  void Place(Work& work, const Placements& placements);
  void Place(Work& work, std::uint32_t part, const std::string& topic, std::uint64_t offset);
  void NoteEnd(const std::string& topic, std::uint64_t end);
  void RequireIntact(const Work& work, const v1::StoredMessage& stored);
  bool HasHadItsGrace(const Work& work) const;
  void RequireUnrefused(const Work& work);
  void NoteWhetherItMayRepeat(Work& work);
  void ExcuseIfBegunAnew(Work& work);
  void OnInfo(const v1::TransactionInfo& info, Stamp asked);

  World& world_;
  const Stamp& now_;
  std::map<std::string, Work> works_;
  Releases releases_{world_};
  // The work and part at each topic and offset.
  std::map<std::pair<std::string, std::uint64_t>, std::pair<const Work*, std::uint32_t>> placed_;
  // By topic, how far it is known to reach, from each time at which that grew.
  std::map<std::string, std::map<Stamp, std::uint64_t>> ends_;
};

}  // namespace escrow::sim
