#include "broker/core/trace/page.h"

#include <algorithm>
#include <limits>

#include "broker/core/access/footprint.h"
#include "broker/core/trace/fates.h"

namespace escrow::core {

bool TracePage::MaySee(TransactionId id, Right right) {
  if (rights_.CoverEverything(right)) return true;
  const auto [visible, is_new] = is_visible_.try_emplace({id, right});
  if (is_new) {
    Footprint footprint;
    visible->second = !FindFootprint(sources_.state, sources_.history, id, footprint) &&
                      footprint.IsCoveredBy(rights_, right);
  }
  return visible->second;
}

Refusal TracePage::failure() const {
  return lookups_.failure().ok() ? failure_ : Refusal(RefuseUnreadable(lookups_.failure()));
}

const v1::TransactionTrace& TracePage::Describe(TransactionId id) {
  const auto [place, is_new] = described_.try_emplace(id);
  v1::TransactionTrace& described = place->second;
  if (!is_new) return described;
  v1::GetTransactionRequest request;
  request.set_id(id.ToString());
  request.set_first_part(std::numeric_limits<std::uint32_t>::max());
  Call inner{.session = call_.session, .caller = call_.caller};
  Refusal refusal = sources_.transaction_views.GetTransaction(request, inner);
  v1::GetTransactionResponse& found = *inner.reply.mutable_get_transaction();
  lookups_.Charge(1 + found.history_size(), found.ByteSizeLong());
  if (refusal && refusal->code() != v1::Error::TRANSACTION_NOT_FOUND) failure_ = std::move(refusal);

  v1::TransactionInfo& info = *described.mutable_transaction() = found.transaction();
  info.set_id(request.id());
  info.clear_placements();
  info.clear_held();
  *described.mutable_history() = found.history();
  return described;
}

v1::TransactionTrace& TracePage::Open(TransactionId id) {
  for (v1::TransactionTrace& listed : *response_.mutable_transactions()) {
    if (listed.transaction().id() == id.ToString()) return listed;
  }
  return *response_.add_transactions() = Describe(id);
}

void TracePage::Add(TransactionId id) {
  if (Describe(id).transaction().state() != v1::TRANSACTION_STATE_UNSPECIFIED) Open(id);
}

void TracePage::Add(MessageId id) {
  const v1::TransactionTrace& transaction = Describe(id.transaction);
  const std::optional<Whereabouts> found =
      Locate(sources_.state, lookups_, id, transaction.history());
  if (!found) return;
  v1::MessageTrace trace;
  v1::Message& message = *trace.mutable_message();
  if (std::optional<v1::StoredMessage> stored = lookups_.ReadBody(found->body)) {
    stored->mutable_message()->clear_body();
    stored->mutable_message()->clear_properties();
    message = stored->message();
  } else if (found->topic != TopicId{}) {
    message.set_topic(sources_.state.topics.NameOf(found->topic));
  }
  // Once retention has taken the transaction's records, they no longer say what it was sent to.
  if (message.topic().empty() ? !rights_.CoverEverything(v1::Grant::INSPECT)
                              : !rights_.Cover(v1::Grant::INSPECT, message.topic(), "")) {
    return;
  }
  trace.set_id(id.ToString());
  trace.set_state(found->state);
  trace.set_why(Explain(*found, transaction.transaction()));
  if (found->state == v1::MessageTrace::RELEASED) AddGroups(*found, trace);
  ++messages_;
  *Open(id.transaction).add_messages() = std::move(trace);
}

std::string TracePage::Explain(const Whereabouts& message, const v1::TransactionInfo& transaction) {
  switch (message.state) {
    case v1::MessageTrace::UNDECIDED:
      return "no consumer sees it until its transaction is decided";
    case v1::MessageTrace::DROPPED:
      return transaction.state() == v1::TRANSACTION_STATE_COMMITTED
                 ? "it was meant for a rollback, and its transaction was committed"
                 : "its transaction was rolled back, so no consumer will see it";
    case v1::MessageTrace::HELD: {
      const auto first = sources_.state.held.FirstOfKey(message.held->half);
      if (!first) return "it waits for its time of delivery";
      return absl::StrCat("it waits for ",
                          MaySee(first->transaction, v1::Grant::MONITOR)
                              ? first->transaction.ToString()
                              : "another transaction",
                          ", which is first with its ordering key");
    }
    case v1::MessageTrace::RECALLED:
      return "it was recalled before it was due";
    case v1::MessageTrace::DUPLICATE:
      return "its event had been committed to this topic before, so it was dropped";
    case v1::MessageTrace::RELEASED: {
      const Topic* topic = sources_.state.topics.Find(message.topic);
      const std::string where = absl::StrCat("it is offset ", message.home.place.offset, " of ");
      if (topic == nullptr) return where + "a topic that has been deleted";
      return absl::StrCat(where, topic->name,
                          topic->subscriptions.empty() ? ", which no group reads" : "");
    }
    default:
      return "the broker no longer has the records that say what became of it";
  }
}

void TracePage::AddGroups(const Whereabouts& message, v1::MessageTrace& trace) {
  trace.set_offset(message.home.place.offset);
  trace.set_released_at_ms(message.home.released_at_ms);
  const Topic* topic = sources_.state.topics.Find(message.topic);
  if (topic == nullptr) return;
  std::vector<const Subscription*> readers;
  for (const SubscriptionId id : topic->subscriptions) {
    const Subscription& reader = sources_.state.subscriptions.Get(id);
    if ((group_.empty() || reader.group == group_) &&
        rights_.Cover(v1::Grant::INSPECT, topic->name, reader.group)) {
      readers.push_back(&reader);
    }
  }
  const auto shown =
      std::next(readers.begin(), static_cast<int>(std::min(readers.size(), kGroups)));
  std::ranges::partial_sort(readers, shown, {}, &Subscription::group);
  for (auto next = readers.begin(); next != shown; ++next) {
    if (next != readers.begin() && lookups_.HasDoneShare(/*times=*/4)) break;
    v1::GroupTrace& group = *trace.add_groups() =
        FollowGroup(sources_.state, sources_.owed, lookups_, message, **next);
    // Counted double, which keeps a page well within a frame.
    lookups_.Charge(0, 2 * group.ByteSizeLong());
  }
  trace.set_groups_omitted(static_cast<std::uint32_t>(readers.size() - trace.groups_size()));
  lookups_.Charge(topic->subscriptions.size() / kGroups);
}

}  // namespace escrow::core
