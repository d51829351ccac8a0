#include "tests/sim/model/groups.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "tests/sim/model/expiry.h"

namespace escrow::sim {
namespace {

void CountFiltered(World& world, const v1::PullRequest& request) {
  world.Count(request.ad_hoc() ? "look by hand" : "filtered delivery");
  if (!request.filter().has_jms()) return;
  world.Count(request.leave_unmatched() ? "selector that leaves the rest" : "selector");
}

}  // namespace

bool Round::MayBeAcked() const {
  return acked_attempt > 0 || std::ranges::any_of(holders, [](const auto& holder) {
           return holder.first->commit_asked != kNotYet &&
                  holder.first->outcome != v1::OUTCOME_ROLLBACK;
         });
}

bool Round::MayAwaitACheck() const {
  return std::ranges::any_of(holders, [](const auto& holder) {
    return holder.first->prepare_asked != kNotYet && holder.first->decided == kNotYet;
  });
}

bool Groups::MayBury(const std::string& group) const {
  // A message that has been tried dies when no filter wants it any more.
  return group == kConsumerGroups.front() ? world_.scenario.buries : world_.scenario.filters;
}

void Groups::OnStart() {
  starts_.insert(now_);
  if (world_.scenario.is_cluster()) return;
  for (auto& [key, reader] : readers_) reader.claims.OnRestart(now_);
}

void Groups::OnCommand(const v1::Command& command) {
  for (const std::string& text : command.ack().receipts()) {
    if (!receipts_.contains(text)) continue;  // It is of kScratchTopic.
    const auto [round, attempt] = receipts_.at(text);
    round->acked_attempt = std::max(round->acked_attempt, attempt);
  }
  for (const std::string& text : command.nack().receipts()) {
    if (!receipts_.contains(text)) continue;
    const auto [round, attempt] = receipts_.at(text);
    round->was_nacked = true;
    if (command.nack().untried()) round->untried.insert(attempt);
  }
  if (command.has_redrive()) OnRedriveAsked(command.redrive());
  if (const auto& seek = command.seek_group(); command.has_seek_group()) {
    Reader& reader = readers_[{seek.group(), seek.topic()}];
    ++reader.moves;
    if (seek.to().end()) reader.claims.OnSkipAsked(now_);
  }
  if (const auto& removal = command.delete_group(); command.has_delete_group()) {
    Reader& reader = readers_[{removal.group(), removal.topic()}];
    ++reader.moves;
    reader.may_have_been_deleted = true;
    reader.claims.OnSkipAsked(now_);
  }
  if (const auto& forget = command.forget_filter(); command.has_forget_filter()) {
    readers_[{forget.group(), forget.topic()}].claims.OnForgetAsked(forget.filter(), now_);
  }
  const v1::ConfigureGroupRequest& configure = command.configure_group();
  if (configure.settings().let_expire()) lenient_.insert(configure.group());
  if (configure.settings().has_keep_unmatched() && !configure.settings().keep_unmatched()) {
    readers_[{configure.group(), kTopics.front()}].claims.OnForgetAsked(Claims::kKeepsUnmatched,
                                                                        now_);
  }
}

void Groups::OnAnswered(const Execution& execution) {
  for (auto& [key, reader] : readers_) reader.claims.OnAnswered(execution.stamp, now_);
}

void Groups::OnConfigured(const Execution& execution) {
  const v1::ConfigureGroupRequest& request = execution.command.configure_group();
  if (!request.settings().keep_unmatched()) return;
  world_.Count("group that keeps what no filter wants");
  readers_[{request.group(), kTopics.front()}].claims.OnFilterUsed(
      Claims::kKeepsUnmatched, execution.stamp, execution.travel, now_);
}

void Groups::OnStaged(const v1::StageRequest& request, const Work& work) {
  for (const std::string& text : request.receipts()) {
    const auto [round, attempt] = receipts_.at(text);
    round->holders.emplace_back(&work, attempt);
  }
}

void Groups::OnPulled(const Execution& execution, const v1::PullResponse& response) {
  const v1::PullRequest& request = execution.command.pull();
  world_.Require(response.damaged().empty(), "promise 6: a pull found a message damaged");
  if (request.topic() == kScratchTopic) return;
  Reader& reader = readers_[{request.group(), request.topic()}];
  const std::string filter =
      request.has_filter() ? request.filter().tags() + request.filter().jms() : "*";
  reader.claims.OnSubscribed(execution.stamp, now_);
  // A node's clock may run fast. The default is longer than any run pulls for.
  const Millis memory = world_.scenario.broker.core.filter_memory;
  if (memory < 1h && world_.scenario.filters && request.group() == kConsumerGroups.back()) {
    reader.claims.ForgetUnusedSince(world_.clock_travel() - (memory / 2));
  }
  if (!request.ad_hoc()) {
    reader.claims.OnFilterUsed(request.leave_unmatched() ? "*" : filter, execution.stamp,
                               execution.travel, now_);
  }

  std::vector<Round*> batch;
  for (const v1::Delivery& delivery : response.deliveries()) {
    Round& round = OnDelivered(execution, reader, delivery);
    if (filter != "*") CountFiltered(world_, request);
    world_.Require(Wants(filter, round.tag), round.part.first,
                   " passed a filter that it does not match");
    const bool follows = Follows(request, round);
    round.has_followed |= follows;
    if (follows) world_.Count("delivery behind a held message");
    if (!follows && !lenient_.contains(request.group())) RequireOneAtATime(reader, round);
    if (delivery.attempt() == *round.attempts.rbegin()) batch.push_back(&round);
  }
  for (Round* round : batch) {
    round->last_delivered = now_;
    round->last_batch.assign(batch.begin(), batch.end());
  }
}

Round& Groups::OnDelivered(const Execution& execution, Reader& reader,
                           const v1::Delivery& delivery) {
  const v1::PullRequest& request = execution.command.pull();
  const Work& work = ledger_.OnVisible(request.topic(), delivery);
  const std::vector<std::string> fields = absl::StrSplit(delivery.receipt(), '.');
  const auto [place, is_new] = reader.rounds.try_emplace(
      fields.at(0) + "." + fields.at(1),
      Round{.part = {work.name, delivery.stored().part()},
            .offset = delivery.offset(),
            .tag = delivery.stored().message().tag(),
            .ordering_key = delivery.stored().message().ordering_key(),
            .generation = fields.at(0),
            .is_redriven = fields.at(1) != absl::StrCat(delivery.offset()),
            .asked = execution.stamp});
  Round& round = place->second;
  receipts_[delivery.receipt()] = {&round, delivery.attempt()};
  const v1::Message& message = delivery.stored().message();
  if (!round.is_redriven) {
    round.expires_at_ms = message.expires_at_ms();
    RequireUnexpired(world_, execution, message);
  } else if (MayHaveExpired(world_, message.expires_at_ms())) {
    world_.Count("redriven after its expiry");
  }
  world_.Count(delivery.attempt() == 1 ? "delivery" : "redelivery");
  if (is_new) {
    if (round.is_redriven) world_.Count("redriven delivery");
    std::vector<const Round*>& rounds = reader.rounds_of[round.part];
    rounds.push_back(&round);
    const auto redrives = std::ranges::count_if(reader.letters[round.part], [](const auto& letter) {
      return letter.second.redrive_asked != kNotYet;
    });
    // A seek also begins the rounds of redriven messages anew.
    world_.Require((work.may_repeat || rounds.size() <= (1 + reader.moves) * (1 + redrives)) &&
                       (!round.is_redriven || redrives > 0),
                   "promise 7: ", work.name, " returned to ", request.group(),
                   " without a seek or a redrive");
  }
  world_.Require(round.attempts.insert(delivery.attempt()).second, "promise 1: ", request.group(),
                 " got attempt ", delivery.attempt(), " of ", work.name, " twice");
  // An ack of a message that has expired or is a dead letter is confirmed whatever its attempt.
  const bool predates_ack =
      round.acked > execution.stamp &&
      (MayBury(request.group()) || lenient_.contains(request.group()) ||
       MayHaveExpired(world_, round.expires_at_ms) || delivery.attempt() <= round.acked_attempt);
  world_.Require(round.acked == kNotYet || predates_ack, "promise 7: ", work.name, " returned to ",
                 request.group(), " after its ack");
  return round;
}

bool Groups::Follows(const v1::PullRequest& request, const Round& round) const {
  return !round.ordering_key.empty() && !round.is_redriven &&
         std::ranges::any_of(request.behind(), [&](const std::string& receipt) {
           const Round& held = *receipts_.at(receipt).round;
           return held.ordering_key == round.ordering_key && held.generation == round.generation &&
                  held.offset < round.offset;
         });
}

void Groups::RequireOneAtATime(Reader& reader, Round& own) {
  if (own.ordering_key.empty()) return;
  const auto may_be_over = [&](const Round& round) {
    // What no handler has tried is skipped once no filter wants it, and leaves no dead letter.
    const bool may_be_skipped = world_.scenario.filters && !round.is_redriven &&
                                round.untried == round.attempts &&
                                !reader.claims.Cover(round.tag, round.asked);
    return round.MayBeAcked() || MayHaveExpired(world_, round.expires_at_ms) || may_be_skipped;
  };
  for (auto& [name, other] : reader.rounds) {
    if (&other == &own || other.ordering_key != own.ordering_key ||
        other.generation != own.generation) {
      continue;
    }
    world_.Count(own.is_redriven ? "ordered delivery after a redrive" : "ordered delivery");
    if (!own.is_redriven && !other.is_redriven) {
      if (other.has_followed && other.offset > own.offset) continue;
      Round& earlier = other.offset < own.offset ? other : own;
      earlier.must_have_died |= !may_be_over(earlier);
    } else if (other.last_delivered < own.asked) {
      // Replies overtake each other, so only the order of pulls tells which was first.
      other.must_have_died |= !may_be_over(other);
    } else if (other.last_delivered == 0) {
      world_.Fail(absl::StrCat(own.part.first, " and ", other.part.first,
                               " have one ordering key, and went out together"));
    }
  }
}

void Groups::OnAcked(const v1::AckRequest& request, const v1::ReceiptsResponse& response) {
  std::set<int> refused;
  for (const v1::ReceiptsResponse::Refusal& refusal : response.refusals()) {
    world_.Count("ack of a lost lease");
    world_.Require(refusal.error().code() == v1::Error::LEASE_LOST,
                   "promise 8: an ack was refused: ", refusal.error().message());
    refused.insert(static_cast<int>(refusal.index()));
  }
  for (int i = 0; i < request.receipts_size(); ++i) {
    if (refused.contains(i) || !receipts_.contains(request.receipts(i))) continue;
    Stamp& acked = receipts_.at(request.receipts(i)).round->acked;
    acked = std::min(acked, now_);
  }
}

void Groups::OnRead(const v1::ReadRequest& request, const v1::ReadResponse& response) {
  world_.Require(response.damaged().empty(), "a replay found a message damaged");
  const std::string& group = request.owed_to();
  for (const v1::Delivery& delivery : response.deliveries()) {
    const std::string& topic = delivery.stored().message().topic();
    if (topic == kScratchTopic) {
      letters_[{group, delivery.offset()}] = nullptr;
      continue;
    }
    const Work& work = ledger_.OnVisible(request.topic(), delivery);
    if (!delivery.has_dead_letter_of()) continue;
    world_.Require(MayBury(group), work.name, " is a dead letter of ", group, " for no reason");
    const Part part(work.name, delivery.stored().part());
    auto& letters = readers_[{group, topic}].letters[part];
    letters_[{group, delivery.offset()}] =
        &letters.try_emplace(delivery.offset(), Letter{.part = part, .seen = now_}).first->second;
  }
}

void Groups::OnRedriveAsked(const v1::RedriveRequest& request) {
  for (const std::uint64_t offset : request.offsets()) {
    Letter* letter = letters_.at({request.group(), offset});
    if (letter == nullptr) continue;
    letter->may_be_discarded |= request.discard();
    if (!request.discard()) letter->redrive_asked = std::min(letter->redrive_asked, now_);
  }
}

void Groups::OnRedriven(const v1::RedriveRequest& request, const v1::RedriveResponse& response) {
  world_.Count(request.discard() ? "discard" : "redrive");
  for (const v1::RedriveResponse::Refusal& refusal : response.refusals()) {
    const v1::Error::Code code = refusal.error().code();
    const bool is_scratch = letters_.at({request.group(), refusal.offset()}) == nullptr;
    if (code == v1::Error::TOPIC_NOT_FOUND) world_.Count("letter of a deleted topic");
    world_.Require(code == v1::Error::GROUP_NOT_FOUND || code == v1::Error::LIMIT_REACHED ||
                       (is_scratch && code == v1::Error::TOPIC_NOT_FOUND),
                   "promise 9: a letter stays dead: ", refusal.error().message());
  }
}

void Groups::OnListed(const v1::ListGroupsResponse& response) {
  for (const v1::GroupInfo& info : response.groups()) {
    if (info.unclaimed() > 0 && info.filters_size() > 1) world_.Count("wait for another filter");
    if (info.skipped() > 0) world_.Count("group with skipped messages");
    const auto reader = readers_.find({info.group(), info.topic()});
    RequireRightlyExpired(world_, ledger_, info,
                          reader != readers_.end() ? reader->second.moves : 0);
    if (info.expired() == 0) continue;
    world_.Count("group with expired messages");
    world_.Require(lenient_.contains(info.group()) && info.topic() != "%DLQ%" + info.group(),
                   "promise 6: messages of ", info.group(), " have expired on ", info.topic());
  }
}

}  // namespace escrow::sim
