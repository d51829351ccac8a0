#include "broker/core/access/footprint.h"

#include <algorithm>
#include <iterator>

#include "absl/container/btree_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace escrow::core {
namespace {

// No name has this character.
constexpr absl::string_view kSenderMark = "/";

// Up to format 2, only the retry key tells. It is stored as "<kind> <scope> <the client's key>".
std::string SenderOf(const records::Sent& sent) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(sent.retry_key(), absl::MaxSplits(' ', 2));
  if (!sent.group().empty() || words.size() < 2) return sent.group();
  const std::pair<std::string, std::string> scope = absl::StrSplit(words[1], kSenderMark);
  return scope.second;
}

}  // namespace

bool Footprint::IsCoveredBy(const Rights& rights, Right right) const {
  if (group.empty() && topics.empty()) return rights.CoverEverything(right);
  const std::vector<absl::string_view> names(topics.begin(), topics.end());
  const absl::string_view name = group;
  return rights.Cover(right, names, Rights::Names(&name, group.empty() ? 0 : 1));
}

Refusal FindFootprint(const State& state, History& history, TransactionId id,
                      Footprint& footprint) {
  absl::btree_set<TopicId> topics;
  if (const Producer* producer = state.FindProducer(id.producer)) footprint.group = producer->group;
  for (const HeldMessage& held : state.held.FindFrom({id}, 1)) footprint.group = *held.group;
  if (const Transaction* transaction = state.transactions.Find(id)) {
    footprint.group = transaction->group->name;
    for (const Half& half : transaction->halves) topics.insert(half.topic);
  } else if (const auto outcome = history.FindOutcome(id); !outcome.ok()) {
    return RefuseUnreadable(outcome.status());
  } else if (const std::optional<records::Record>& record = *outcome) {
    if (footprint.group.empty()) {
      footprint.group =
          record->has_sent() ? SenderOf(record->sent()) : record->op().decided().group();
    }
    for (const records::Entry& entry : MessagesOf(*record)) topics.insert(TopicId{entry.topic()});
  } else {
    // A long delay outlasts the record of the commit.
    for (const HeldMessage& held : state.held.FindFrom({id}, state.held.all().size())) {
      topics.insert(held.half.topic);
    }
  }
  for (const TopicId topic : topics) {
    const std::string name = state.topics.NameOf(topic);
    footprint.topics.push_back(name);
    std::ranges::move(SourcesOfRetries(state, name), std::back_inserter(footprint.topics));
  }
  return kAccepted;
}

std::vector<std::string> SourcesOfRetries(const State& state, absl::string_view topic) {
  std::vector<std::string> sources;
  absl::string_view group = topic;
  if (!absl::ConsumePrefix(&group, kRetryPrefix)) return sources;
  for (const Subscription* subscription : state.subscriptions.OfGroup(group)) {
    if (!subscription->has_own_dead_letters()) sources.push_back(subscription->topic->name);
  }
  // The group may have stopped reading a topic of which it still has copies.
  if (const Topic* retries = state.topics.Find(topic))
    sources.insert(sources.end(), retries->retry_sources.begin(), retries->retry_sources.end());
  return sources;
}

std::string RetryScopeOf(const Principal& sender, const std::string& first_topic) {
  return sender ? absl::StrCat(first_topic, kSenderMark, sender->producer_group()) : first_topic;
}

}  // namespace escrow::core
