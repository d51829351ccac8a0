#include "broker/core/access/authorize.h"

#include "absl/strings/ascii.h"
#include "broker/core/access/footprint.h"

namespace escrow::core {

using v1::Grant;

namespace {

absl::string_view TransactionOf(absl::string_view message_id) {
  return message_id.substr(0, message_id.find('.'));
}

}  // namespace

Refusal AccessKey::Deny(const auto&... predicate) const {
  return Refuse(v1::Error::PERMISSION_DENIED, "access key ", Quote(principal_.access_key()), " ",
                predicate..., "; use another key, or change this one in the broker's access file");
}

Refusal AccessKey::DenyUnknownCommand() const {
  return Deny("has no right to a command that is empty, or newer than this broker");
}

Refusal AccessKey::CheckNotRevoked() const {
  if (!principal_.access_key().empty()) return kAccepted;
  return Refuse(v1::Error::UNAUTHENTICATED,
                "the call's access key has been revoked; connect with a current one");
}

Refusal AccessKey::Need(Right right, absl::string_view topic, absl::string_view group) const {
  if (rights_.Cover(right, topic, group)) return kAccepted;
  if (topic.empty()) return Lacks(right, group.empty() ? "anything" : "group " + Quote(group));
  return Lacks(right, absl::StrCat("topic ", Quote(topic),
                                   group.empty() ? "" : " with group " + Quote(group)));
}

Refusal AccessKey::NeedEverything(Right right) const {
  return rights_.CoverEverything(right) ? kAccepted : Lacks(right, "all topics and groups");
}

Refusal AccessKey::OwnGroup(const std::string& group) const {
  if (rights_.Owns(group)) return kAccepted;
  if (principal_.producer_group().empty()) return DenyGroupless();
  return Deny("is for producer group ", principal_.producer_group(), ", not ", Quote(group));
}

Refusal AccessKey::MayProduce(const Messages& messages) const {
  for (const v1::Message& message : messages) {
    ESCROW_RETURN_IF_REFUSED(Need(Grant::PRODUCE, message.topic(), ""));
  }
  return kAccepted;
}

Refusal AccessKey::MayKnowTopic(const std::string& topic) const {
  for (const Right right : {Grant::PRODUCE, Grant::CONSUME, Grant::MONITOR}) {
    if (rights_.Cover(right, topic, "")) return kAccepted;
  }
  return Deny("has no right to topic ", Quote(topic));
}

Refusal AccessKey::Lacks(Right right, absl::string_view object) const {
  return Deny("has no `", absl::AsciiStrToLower(Grant::Right_Name(right)), "` right to ", object);
}

Refusal AccessKey::DenyGroupless() const { return Deny("has no producer_group"); }

Refusal AccessKey::DenyForeign(absl::string_view id) const {
  return Deny("is not of the producer group that owns ", Quote(id));
}

Refusal AccessKey::RefuseUnseen(absl::string_view id, v1::Error::Code code) const {
  return Refuse(code, Quote(id), " is not found: it never reached this broker, has expired, or ",
                "is hidden from access key ", Quote(principal_.access_key()),
                "; check the id and the key");
}

Refusal Authorizer::MayStage(const auto& request) {
  ESCROW_RETURN_IF_REFUSED(MayProduce(request.messages()));
  if (!request.receipts().empty()) ESCROW_RETURN_IF_REFUSED(OwnReceipts(request.receipts()));
  return OwnTransaction(request.id(), v1::Error::STALE_ID);
}

Refusal Authorizer::MayAdd(const v1::StageRequest& request) { return MayStage(request); }

Refusal Authorizer::MayAdd(const v1::XaWorkRequest& request) {
  ESCROW_RETURN_IF_REFUSED(OwnBranch(request.xid()));
  return MayStage(request);
}

Refusal Authorizer::MaySend(const v1::SendRequest& request) {
  ESCROW_RETURN_IF_REFUSED(MayProduce(request.messages()));
  return OwnTransaction(request.id(), v1::Error::STALE_ID);
}

Refusal Authorizer::MayConsume(const std::string& topic, const std::string& group) const {
  ESCROW_RETURN_IF_REFUSED(Need(Grant::CONSUME, topic, group));
  return NeedForRetries(Grant::CONSUME, topic);
}

Refusal Authorizer::MayReplay(const v1::ReadRequest& request) const {
  const bool is_foreign = IsTemporaryName(request.topic()) && !MayReadTemporary(request.topic());
  if (!is_foreign && !MayConsume(request.topic(), request.owed_to())) return kAccepted;
  ESCROW_RETURN_IF_REFUSED(Need(Grant::INSPECT, request.topic(), request.owed_to()));
  return NeedForRetries(Grant::INSPECT, request.topic());
}

bool Authorizer::MayReadTemporary(const std::string& topic) const {
  const Attachments::Owners owners = state_.attachments.OwnersOf({.topic = topic});
  return owners.empty() || owners.begin()->second.access_key == principal().access_key();
}

Refusal Authorizer::MayAttach(const v1::AttachRequest& request) const {
  const std::string& name = request.topic();
  Refusal as_consumer = MayConsume(name, request.group());
  if (!as_consumer || !request.declare_only() || name.empty() ||
      !rights().Cover(Grant::PRODUCE, name, "")) {
    return as_consumer;
  }
  if (IsTemporaryName(name)) return kAccepted;
  // A later start would keep others' messages from the group's consumers.
  if (request.group() != name || request.has_start()) return as_consumer;
  if (state_.subscriptions.Find(name, name) != nullptr) return kAccepted;
  const Topic* topic = state_.topics.Find(name);
  const bool is_unused = (topic == nullptr || topic->subscriptions.empty()) &&
                         state_.subscriptions.FirstOfGroup(name) == nullptr;
  return is_unused ? kAccepted : as_consumer;
}

Refusal Authorizer::MaySendBack(const v1::SendBackRequest& request) const {
  if (request.has_copy()) return MayConsume(request.copy().message().topic(), request.group());
  ESCROW_RETURN_IF_REFUSED(Need(Grant::CONSUME, "", request.group()));
  const Topic* topic = state_.topics.Find(TopicId{request.place().topic_id()});
  if (topic != nullptr && !MayConsume(topic->name, request.group())) return kAccepted;
  return Lacks(Grant::CONSUME, "the topic of that message");
}

Refusal Authorizer::MaySeeQueues(const v1::GetQueuesRequest& request) const {
  if (request.group().empty()) return MayKnowTopic(request.topic());
  if (rights().Cover(Grant::CONSUME, request.topic(), request.group())) return kAccepted;
  return Need(Grant::MONITOR, request.topic(), request.group());
}

Refusal Authorizer::NeedForRetries(Right right, absl::string_view topic) const {
  for (const std::string& source : SourcesOfRetries(state_, topic)) {
    const absl::string_view group = topic.substr(kRetryPrefix.size());
    if (!rights().Cover(right, source, group))
      return Lacks(right, "every topic of group " + Quote(group));
  }
  return kAccepted;
}

Refusal Authorizer::MayCallXa(const v1::XaRequest& request) {
  ESCROW_RETURN_IF_REFUSED(OwnBranch(request.xid()));
  return OwnTransaction(request.id(), v1::Error::STALE_ID);
}

Refusal Authorizer::MaySearch(v1::FindTransactionsRequest& request) const {
  // The token after a short page would tell that somebody else has used the key.
  if (!rights().CoverEverything(Grant::INSPECT)) request.clear_page_size();
  return Need(Grant::INSPECT, "", "");
}

Refusal Authorizer::MayInspect(absl::string_view message_id) {
  return NeedForTransaction(Grant::INSPECT, TransactionOf(message_id));
}

Refusal Authorizer::OwnTransaction(absl::string_view text, v1::Error::Code if_not) {
  if (principal().producer_group().empty()) return DenyGroupless();
  const std::optional<TransactionId> id = TransactionId::Parse(text);
  if (!id) return kAccepted;
  Footprint footprint;
  const std::string* group = FindGroupInMemory(*id);
  if (group == nullptr) ESCROW_RETURN_IF_REFUSED(FindFootprint(state_, history_, *id, footprint));
  if (rights().Owns(group != nullptr ? *group : footprint.group)) return kAccepted;
  return RefuseUnseen(text, if_not);
}

Refusal Authorizer::KeepOwnIds(v1::FindUndecidedRequest& request) {
  if (principal().producer_group().empty()) return DenyGroupless();
  for (std::string& text : *request.mutable_ids()) {
    const std::optional<TransactionId> id = TransactionId::Parse(text);
    const std::string* group = id ? FindGroupInMemory(*id) : nullptr;
    if (!id || group == nullptr || rights().Owns(*group)) continue;
    if (!state_.producers.at(id->producer).group.empty()) return DenyForeign(text);
    text.clear();
  }
  return kAccepted;
}

Refusal Authorizer::OwnBranch(const v1::Xid& xid) const {
  const records::Branch* branch = state_.branches.Find(NameOf(xid));
  if (branch == nullptr || rights().Owns(branch->group())) return kAccepted;
  return DenyForeign(NameOf(xid));
}

Refusal Authorizer::OwnReceipts(const Receipts& receipts) {
  ESCROW_RETURN_IF_REFUSED(Need(Grant::CONSUME, "", ""));
  const Subscription* allowed = nullptr;
  for (const std::string& text : receipts) {
    const std::optional<Receipt> receipt = Receipt::Parse(text);
    const Subscription* subscription =
        receipt ? state_.subscriptions.Find(receipt->subscription) : nullptr;
    if (subscription == nullptr || subscription == allowed) continue;
    if (!rights().Cover(Grant::CONSUME, subscription->topic->name, subscription->group)) {
      return Lacks(Grant::CONSUME, "the topic and group of receipt " + Quote(text));
    }
    allowed = subscription;
  }
  return kAccepted;
}

Refusal Authorizer::MayPrepare(const v1::PrepareRequest& request) {
  ESCROW_RETURN_IF_REFUSED(MayProduce(request.messages()));
  // The id may be unknown here. The rule compares the group with that of an id that is known.
  if (request.has_from_outbox()) return OwnGroup(request.group());
  if (!request.group().empty()) ESCROW_RETURN_IF_REFUSED(OwnGroup(request.group()));
  return OwnTransaction(request.id(), v1::Error::STALE_ID);
}

Refusal Authorizer::MayRecall(absl::string_view message_id) {
  const absl::string_view id = TransactionOf(message_id);
  if (!rights().Cover(Grant::ADMINISTER, "", "") && !principal().producer_group().empty()) {
    return OwnTransaction(id);
  }
  return OwnTransaction(id) ? NeedForTransaction(Grant::ADMINISTER, id) : kAccepted;
}

Refusal Authorizer::MayDeleteTopic(const std::string& name) {
  ESCROW_RETURN_IF_REFUSED(Need(Grant::ADMINISTER, name, ""));
  const Topic* topic = state_.topics.Find(name);
  if (topic == nullptr) return kAccepted;
  for (const SubscriptionId id : topic->subscriptions) {
    if (!rights().Cover(Grant::ADMINISTER, name, state_.subscriptions.Get(id).group)) {
      return Lacks(Grant::ADMINISTER, "every group that reads topic " + Quote(name));
    }
  }
  return kAccepted;
}

Refusal Authorizer::MayAdministerGroup(const std::string& group, const std::string& topic) const {
  ESCROW_RETURN_IF_REFUSED(Need(Grant::ADMINISTER, topic, group));
  if (!topic.empty()) return kAccepted;
  const std::string own_dead_letters = absl::StrCat(kDeadLetterPrefix, group);
  for (const Subscription* subscription : state_.subscriptions.OfGroup(group)) {
    const std::string& name = subscription->topic->name;
    if (name != own_dead_letters && !rights().Cover(Grant::ADMINISTER, name, group)) {
      return Lacks(Grant::ADMINISTER, "every topic of group " + Quote(group));
    }
  }
  return kAccepted;
}

Refusal Authorizer::MayConfigureGroup(const v1::ConfigureGroupRequest& request) const {
  if (request.settings().ByteSizeLong() > 0) return MayAdministerGroup(request.group(), "");
  if (rights().Cover(Grant::CONSUME, "", request.group())) return kAccepted;
  return Need(Grant::MONITOR, "", request.group());
}

Refusal Authorizer::NeedForTransaction(Right right, absl::string_view text) {
  ESCROW_RETURN_IF_REFUSED(Need(right, "", ""));
  const std::optional<TransactionId> id = TransactionId::Parse(text);
  if (!id || rights().CoverEverything(right)) return kAccepted;
  Footprint footprint;
  ESCROW_RETURN_IF_REFUSED(FindFootprint(state_, history_, *id, footprint));
  if (!footprint.IsCoveredBy(rights(), Grant::MONITOR)) return RefuseUnseen(text);
  // Without a sender on record, it may be any group's.
  if (right == Grant::ADMINISTER && footprint.group.empty()) footprint.group = "*";
  if (footprint.IsCoveredBy(rights(), right)) return kAccepted;
  return Lacks(right, "the producer group and topics of " + Quote(text));
}

Refusal Authorizer::NeedForBranch(Right right, const std::string& name) {
  ESCROW_RETURN_IF_REFUSED(Need(right, "", ""));
  if (rights().CoverEverything(right)) return kAccepted;
  const Branches& branches = state_.branches;
  const std::optional<TransactionId> id = TransactionId::Parse(name);
  const records::Branch* branch =
      id ? branches.Find(*id) : branches.Find(absl::AsciiStrToLower(name));
  if (branch == nullptr || !rights().Cover(Grant::MONITOR, "", branch->group())) {
    return RefuseUnseen(name);
  }
  // The description of a branch names no topic.
  const bool may = rights().Cover(right, "", branch->group()) &&
                   (right == Grant::MONITOR ||
                    !NeedForTransaction(right, IdOf(branch->transaction()).ToString()));
  return may ? kAccepted : Lacks(right, "the producer group and topics of " + Quote(name));
}

const std::string* Authorizer::FindGroupInMemory(TransactionId id) {
  const Producer* producer = state_.FindProducer(id.producer);
  if (producer != nullptr && !producer->group.empty()) return &producer->group;
  const Transaction* transaction = state_.transactions.Find(id);
  return transaction != nullptr ? &transaction->group->name : nullptr;
}

}  // namespace escrow::core
