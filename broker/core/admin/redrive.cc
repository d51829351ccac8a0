#include "broker/core/admin/redrive.h"

#include <algorithm>
#include <map>
#include <set>

#include "broker/core/base/validation.h"
#include "broker/core/delivery/dispatch.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {
namespace {

// How far past the letters that have been reached one call may go.
constexpr std::size_t kLettersPassedPerCall = 100'000;

// Passes over the letters before `end`, so that they can be acknowledged one by one.
Refusal ReachLetters(Writer& writer, History& history, const Subscription& letters,
                     std::uint64_t end) {
  if (end <= letters.next_offset) return kAccepted;
  const auto entries =
      history.ReadTopic(*letters.topic, letters.next_offset, end, kLettersPassedPerCall + 1);
  if (!entries.ok()) return RefuseUnreadable(entries.status());
  if (entries->size() > kLettersPassedPerCall) {
    return Refuse(v1::Error::LIMIT_REACHED, "over ", kLettersPassedPerCall,
                  " dead letters of consumer group ", letters.group,
                  " lie before these; take older ones first");
  }
  records::Record record;
  records::Delivered& passed = *record.mutable_delivered();
  passed.set_subscription(Raw(letters.id));
  passed.set_next_offset(end);
  for (const TopicEntry& entry : *entries) {
    passed.add_offsets(entry.offset);
    passed.add_attempts(0);
  }
  writer.Write(record);
  return kAccepted;
}

bool IsDeadLetter(const Subscription& letters, std::uint64_t offset) {
  const auto lease = letters.leases.find(offset);
  return lease != letters.leases.end() ? !lease->second.is_staged()
                                       : letters.passed.Contains(offset);
}

}  // namespace

// The letters of one request.
class Redriver::Batch {
 public:
  Batch(Redriver& owner, const Subscription& letters, Call& call)
      : owner_(owner), letters_(letters), call_(call) {}

  void Discard(const TopicEntry& letter) {
    record_.mutable_redriven()->set_discard(true);
    const bool is_named = std::ssize(call_.audit_targets) < limits::kAuditTargets && HasBudget();
    const auto stored = is_named ? ReadMessage(letter) : absl::NotFoundError("");
    Take(letter, stored.ok() ? &*stored : nullptr);
  }

  Refusal SendBack(const TopicEntry& letter) {
    const Subscription* home = nullptr;
    ESCROW_RETURN_IF_REFUSED(FindHome(letter, home));
    if (!HasBudget()) {
      return Refuse(v1::Error::RETRY_LATER, "one call redrives ",
                    FormatByteSize(limits::kRedriveBytes), "; repeat it for the rest");
    }
    // Only the message itself knows its ordering key.
    const absl::StatusOr<v1::StoredMessage> stored = ReadMessage(letter);
    if (absl::IsDataLoss(stored.status())) {
      return Refuse(v1::Error::DAMAGED, "it cannot be read from the log; discard it");
    }
    if (!stored.ok()) return RefuseUnreadable(stored.status());
    // A copy that was sent back may not know the offset that it once had, or may have had that on
    // a topic which has been deleted and made anew.
    const bool is_copy = stored->retries() > 0 || stored->has_retry_of_offset();
    if (home->by_queue) {
      v1::StoredMessage again = *stored;
      if (!is_copy) again.set_retry_of_offset(letter.origin_offset);
      again.set_retries(again.has_retry_of_offset() ? 0 : 1);
      const std::string& source =
          home->topic->has_retries() ? stored->message().topic() : home->topic->name;
      ESCROW_RETURN_IF_REFUSED(owner_.retry_topics_.Retry(letters_.group, source, std::move(again),
                                                          Millis(0), /*frees_space=*/true));
      Take(letter, &*stored);
      return kAccepted;
    }
    const auto original = is_copy ? std::vector<TopicEntry>()
                                  : owner_.history_.ReadTopic(*home->topic, letter.origin_offset,
                                                              letter.origin_offset + 1, 1);
    if (!original.ok()) return RefuseUnreadable(original.status());
    // An inbox tells by this time whether it may have forgotten the message, so it is never too
    // late.
    const std::int64_t released_at_ms =
        original->empty() ? std::max(stored->sent_at_ms(), stored->message().deliver_at_ms())
                          : original->front().released_at_ms;
    // After a seek, a message can have died twice.
    returning_[{letter.origin_topic, letter.origin_offset, is_copy ? letter.offset + 1 : 0}] = {
        home->id, letter.item, HashOrderingKey(stored->message().ordering_key()), released_at_ms};
    Take(letter, &*stored);
    return kAccepted;
  }

  void Write() {
    if (!record_.has_redriven()) return;
    records::Redriven& redriven = *record_.mutable_redriven();
    redriven.mutable_acked()->set_subscription(Raw(letters_.id));
    std::uint64_t offset = owner_.state_.topics.Get(kRedriveTopic).next_offset;
    for (const auto& [origin, message] : returning_) {
      records::Redriven::Letter& letter = *redriven.add_letters();
      letter.set_subscription(Raw(message.home));
      letter.set_released_at_ms(message.released_at_ms);
      const TopicEntry entry{.offset = offset++,
                             .item = message.body,
                             .key = message.key,
                             .origin_topic = std::get<0>(origin),
                             .origin_offset = std::get<1>(origin)};
      entry.SaveTo(*letter.mutable_entry(), kRedriveTopic);
      owner_.timers_.delivery.Wake(message.home);
    }
    owner_.writer_.Write(record_);
    call_.audited_count = redriven.acked().offsets_size();
    call_.reply.mutable_redrive()->set_count(redriven.acked().offsets_size());
  }

 private:
  struct Returning {
    SubscriptionId home{};
    Extent body;
    OrderingKey key = OrderingKey::kNone;
    std::int64_t released_at_ms = 0;
  };

  Refusal FindHome(const TopicEntry& letter, const Subscription*& home) {
    if (letter.origin_topic == TopicId{}) {
      return Refuse(v1::Error::DAMAGED, "it was lost in a repair of the log; discard it");
    }
    const Topic* topic = owner_.state_.topics.Find(letter.origin_topic);
    if (topic == nullptr) {
      return Refuse(v1::Error::TOPIC_NOT_FOUND, "its topic has been deleted; discard it");
    }
    home = owner_.state_.subscriptions.Find(letters_.group, topic->name);
    if (home == nullptr) return RefuseUnknownGroup(letters_.group, topic->name);
    // By queue it waits on the retry topic, which takes none of that memory.
    if (home->by_queue || HasRoomToWait(owner_.state_, owner_.config_, *home)) return kAccepted;
    return Refuse(v1::Error::LIMIT_REACHED, "too many messages wait for consumer group ",
                  letters_.group, " on topic ", topic->name, "; let its consumers catch up");
  }

  bool HasBudget() const { return bytes_read_ < limits::kRedriveBytes; }

  absl::StatusOr<v1::StoredMessage> ReadMessage(const TopicEntry& letter) {
    bytes_read_ += letter.item.size;
    return owner_.history_.ReadBody(letter.item);
  }

  // `stored` is null if it has not been read.
  void Take(const TopicEntry& letter, const v1::StoredMessage* stored) {
    record_.mutable_redriven()->mutable_acked()->add_offsets(letter.offset);
    if (std::ssize(call_.audit_targets) == limits::kAuditTargets) return;
    const auto id = TransactionId::Parse(stored != nullptr ? stored->transaction_id() : "");
    call_.audit_targets.push_back(absl::StrCat(
        letters_.group, " letter ", letter.offset, " (",
        id ? absl::StrCat("message ", MessageId{*id, stored->part()}.ToString(), ", ") : "",
        "offset ", letter.origin_offset, " of ", owner_.state_.topics.NameOf(letter.origin_topic),
        ")"));
  }

  Redriver& owner_;
  const Subscription& letters_;
  Call& call_;
  records::Record record_;
  std::size_t bytes_read_ = 0;
  // By topic and offset, which is the order that they go out in.
  std::map<std::tuple<TopicId, std::uint64_t, std::uint64_t>, Returning> returning_;
};

Refusal Redriver::Redrive(const v1::RedriveRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of offsets", request.offsets_size(), limits::kPullMessages));
  const Subscription* letters =
      state_.subscriptions.Find(request.group(), absl::StrCat(kDeadLetterPrefix, request.group()));
  if (letters == nullptr) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", request.group(),
                  " has never had a dead letter; check the name");
  }
  const std::set<std::uint64_t> named(request.offsets().begin(), request.offsets().end());
  std::vector<std::uint64_t> offsets(named.begin(), named.lower_bound(letters->topic->next_offset));
  v1::RedriveResponse& response = *call.reply.mutable_redrive();
  if (offsets.empty()) return kAccepted;
  ESCROW_RETURN_IF_REFUSED(ReachLetters(writer_, history_, *letters, offsets.back() + 1));
  std::erase_if(offsets, [&](std::uint64_t offset) { return !IsDeadLetter(*letters, offset); });
  std::vector<OwedEntry> entries;
  ESCROW_RETURN_IF_REFUSED(FindOwed(state_, history_, *letters, offsets, entries));

  Batch batch(*this, *letters, call);
  for (const auto& [offset, letter] : entries) {
    if (request.discard()) {
      batch.Discard(letter);
    } else if (Refusal refusal = batch.SendBack(letter)) {
      v1::RedriveResponse::Refusal& listed = *response.add_refusals();
      listed.set_offset(offset);
      *listed.mutable_error() = *std::move(refusal);
    }
  }
  batch.Write();
  return kAccepted;
}

}  // namespace escrow::core
