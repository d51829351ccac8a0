#include "broker/core/attachments/attach.h"

#include <algorithm>

#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

Refusal ValidateOwner(const std::string& owner) {
  if (owner.empty())
    return Refuse(v1::Error::INVALID_ARGUMENT, "the request has no owner; give a random id");
  return ValidateLength("the owner", owner, limits::kOwner);
}

Refusal ValidateTarget(const std::string& group, const std::string& topic) {
  if (!group.empty()) ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", group));
  if (!topic.empty()) ESCROW_RETURN_IF_REFUSED(ValidateTopicToRead(topic));
  if (group.empty() && !IsTemporaryName(topic)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "give a group, or a topic that begins with ",
                  kTemporaryPrefix);
  }
  if (!group.empty() && IsTemporaryName(topic) && !IsTemporaryName(group)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the groups of a temporary topic begin with ",
                  kTemporaryPrefix, "; name it as the topic");
  }
  return kAccepted;
}

Refusal ValidateAttach(const v1::AttachRequest& request) {
  ESCROW_RETURN_IF_REFUSED(ValidateTarget(request.group(), request.topic()));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the linger", request.linger_ms(), limits::kLinger));
  ESCROW_RETURN_IF_REFUSED(
      ValidateLength("the definition", request.definition(), limits::kDefinition));
  const AttachTarget target = AttachTarget::Of(request.group(), request.topic());
  if (!request.definition().empty() && (target.group.empty() || target.topic.empty())) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "only a group that is named apart from its topic, or reads a lasting one, can "
                  "have a definition; leave it out");
  }
  if (!request.declare_only()) return ValidateOwner(request.owner());
  if (request.topic().empty() || request.exclusive() || !request.definition().empty() ||
      (request.temporary() && !IsTemporaryName(request.topic()))) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "declare_only needs a topic, and is neither exclusive, temporary nor defined");
  }
  return kAccepted;
}

// A service keeps its producer group when its key is replaced.
std::string ServiceOf(const Principal& principal) {
  if (principal == nullptr) return "";
  return principal->producer_group().empty() ? "/" + principal->access_key()
                                             : principal->producer_group();
}

Refusal CheckMadeBy(const Subscription& subscription, const Principal& principal) {
  const std::string& maker = subscription.lifetime.made_by();
  if (principal == nullptr || maker.empty() || maker == ServiceOf(principal)) return kAccepted;
  return Refuse(v1::Error::PERMISSION_DENIED, "consumer group ", subscription.group,
                " was made by another service than that of access key ",
                Quote(principal->access_key()), "; use another name, or ask an operator");
}

// Whoever does not expect a temporary group would lose messages with it.
Refusal CheckExpected(const Subscription& subscription, const v1::AttachRequest& request) {
  if (request.temporary() || IsTemporaryName(request.group())) return kAccepted;
  return CheckLasts(subscription);
}

// Nothing if the group is to be an ordinary one.
std::optional<records::Lifetime> LifetimeOf(const v1::AttachRequest& request,
                                            const Principal& principal) {
  records::Lifetime lifetime;
  lifetime.set_temporary(request.temporary() || IsTemporaryName(request.group()));
  if (!lifetime.temporary() && request.definition().empty()) return std::nullopt;
  lifetime.set_definition(HashDefinition(request.definition()));
  lifetime.set_exclusive(request.exclusive());
  lifetime.set_made_by(ServiceOf(principal));
  return lifetime;
}

const Subscription* FindDefined(const State& state, const std::string& group) {
  const Subscription* first = state.subscriptions.FirstOfGroup(group);
  return first != nullptr && first->lifetime.definition() != 0 ? first : nullptr;
}

std::string NameOfTarget(const AttachTarget& target) {
  if (target.topic.empty()) return "the name " + target.group;
  if (target.group.empty()) return "temporary topic " + target.topic;
  return absl::StrCat("consumer group ", target.group, " on topic ", target.topic);
}

}  // namespace

Refusal Attacher::Attach(const v1::AttachRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateAttach(request));
  call.reply.mutable_attach();
  if (request.declare_only()) return Declare(request, call);

  const AttachmentId id{AttachTarget::Of(request.group(), request.topic()),
                        HashOwner(request.owner())};
  const Principal& principal = call.caller.principal;
  const Attachment wanted{
      .exclusive = request.exclusive() || id.target.group.empty(),
      .linger_ms = request.linger_ms() > 0 ? request.linger_ms() : ToMillis(limits::kDefaultLinger),
      .access_key = principal != nullptr ? principal->access_key() : ""};
  ESCROW_RETURN_IF_REFUSED(CheckNoRival(id, wanted.exclusive));
  ESCROW_RETURN_IF_REFUSED(Admit(id, wanted, call.session));
  if (id.target.group.empty()) {
    ESCROW_RETURN_IF_REFUSED(OpenTemporaryTopic(request, call));
  } else if (!id.target.topic.empty()) {
    ESCROW_RETURN_IF_REFUSED(OpenGroup(request, id.owner, call));
  }

  if (const Attachment* known = state_.attachments.Find(id); known == nullptr || *known != wanted) {
    records::Record record;
    SaveAttachment(id, wanted, *record.mutable_attached());
    writer_.Write(record);
    const Subscription* taken = state_.subscriptions.Find(id.target.group, id.target.topic);
    if (wanted.exclusive && taken != nullptr) polls_.EndWaits(taken->id);
  }
  timers_.attachments.Bind(id, call.session, call.caller.name);
  return kAccepted;
}

Refusal Attacher::Declare(const v1::AttachRequest& request, Call& call) {
  v1::AttachResponse& response = *call.reply.mutable_attach();
  const Subscription* subscription = state_.subscriptions.Find(request.group(), request.topic());
  if (IsTemporaryName(request.topic())) {
    response.set_temporary(true);
    return admission_.CheckTopicAvailable(request.topic());
  }
  if (subscription != nullptr) {
    response.set_temporary(subscription->lifetime.temporary());
    return CheckExpected(*subscription, request);
  }
  if (request.resume() || IsTemporaryName(request.group()))
    return RefuseUnknownGroup(request.group(), request.topic());
  return MakeGroup(request, nullptr, call);
}

Refusal Attacher::CheckNoRival(const AttachmentId& id, bool exclusive) const {
  for (const auto& [other, attachment] : state_.attachments.OwnersOf(id.target)) {
    if (other.owner == id.owner) continue;
    // An exclusive owner is the only one.
    if (!exclusive && !attachment.exclusive) break;
    const Deadline ends = timers_.attachments.lingers().Get(other);
    return Refuse(v1::Error::IN_USE, NameOfTarget(id.target),
                  attachment.exclusive ? " has an exclusive owner" : " has another owner",
                  ends == kNever
                      ? "; close that one first"
                      : absl::StrCat(" that has lost its connection; try again in ",
                                     FormatDuration(Millis(now_.MillisUntil(ends) + 1))));
  }
  return kAccepted;
}

// An owner that comes back passes every limit, and a full disk too.
Refusal Attacher::Admit(const AttachmentId& id, const Attachment& wanted, SessionId stream) {
  const std::size_t most = config_.max_subscriptions;
  if (const Attachment* known = state_.attachments.Find(id)) {
    const auto& streams = timers_.attachments.Of(id).streams;
    if (streams.size() >= limits::kStreamsOfAnyAttachment && !streams.contains(stream) &&
        timers_.attachments.bindings() >= most * limits::kStreamsOfAnyAttachment) {
      return Refuse(v1::Error::LIMIT_REACHED,
                    "too many streams share their owners; attach each owner on one stream");
    }
    return *known == wanted ? kAccepted : AdmitRecord(id.target);
  }
  if (state_.attachments.all().size() >= most) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", most,
                  " attachments; close some consumers, or raise --max-groups");
  }
  const std::size_t share = std::max<std::size_t>(most / limits::kAttachmentShares, 1);
  if (!wanted.access_key.empty() && state_.attachments.CountOfKey(wanted.access_key) >= share) {
    return Refuse(v1::Error::LIMIT_REACHED, "access key ", Quote(wanted.access_key),
                  " is at its limit of ", share,
                  " attachments; close some consumers, or raise --max-groups");
  }
  return AdmitRecord(id.target);
}

Refusal Attacher::AdmitRecord(const AttachTarget& target) {
  ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomToWrite());
  const Subscription* subscription = state_.subscriptions.Find(target.group, target.topic);
  const bool lasts = subscription != nullptr && !subscription->lifetime.temporary();
  return (lasts ? lasting_groups_ : other_targets_).Take(now_, pressure_);
}

Refusal Attacher::OpenTemporaryTopic(const v1::AttachRequest& request, Call& call) {
  call.reply.mutable_attach()->set_temporary(true);
  const Topic* topic = state_.topics.Find(request.topic());
  if (topic == nullptr || state_.HasEnded(*topic)) {
    if (request.resume()) return RefuseUnknownTopic(request.topic());
    if (topic != nullptr) {
      return Refuse(v1::Error::IN_USE, "temporary topic ", topic->name,
                    " has ended, and stays only for undecided transactions; use a new name");
    }
    ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForTemporaryTopic());
    call.reply.mutable_attach()->set_created(true);
  }
  if (request.group().empty()) {
    writer_.FindOrCreateTopic(request.topic());
    return kAccepted;
  }
  if (state_.subscriptions.Find(request.group(), request.topic()) != nullptr) return kAccepted;
  if (request.resume()) return RefuseUnknownGroup(request.group(), request.topic());
  return MakeGroup(request, nullptr, call);
}

Refusal Attacher::OpenGroup(const v1::AttachRequest& request, OwnerId owner, Call& call) {
  const std::string& group = request.group();
  if (IsTemporaryName(request.topic()))
    ESCROW_RETURN_IF_REFUSED(CheckOwnsTopic(request.topic(), owner));
  const Subscription* subscription = state_.subscriptions.Find(group, request.topic());
  // No grant guards such a name, on any topic.
  if (const Subscription* made = state_.subscriptions.FirstOfGroup(group);
      made != nullptr && IsTemporaryName(group)) {
    ESCROW_RETURN_IF_REFUSED(CheckMadeBy(*made, call.caller.principal));
  }

  const Subscription* defined = request.definition().empty() ? nullptr : FindDefined(state_, group);
  if (defined != nullptr && defined->lifetime.exclusive() != request.exclusive()) {
    return Refuse(v1::Error::IN_USE, "consumer group ", group, " was made for ",
                  request.exclusive() ? "consumers that share it" : "an exclusive consumer",
                  "; use another name, or delete it first");
  }
  const bool is_redefined =
      defined != nullptr && (defined != subscription || defined->lifetime.definition() !=
                                                            HashDefinition(request.definition()));
  if (subscription == nullptr || is_redefined) {
    if (request.resume()) return RefuseUnknownGroup(group, request.topic());
    return MakeGroup(request, defined, call);
  }
  ESCROW_RETURN_IF_REFUSED(CheckExpected(*subscription, request));
  call.reply.mutable_attach()->set_temporary(subscription->lifetime.temporary());
  return subscription->by_queue ? subscriber_.ChangeKind(subscription) : kAccepted;
}

Refusal Attacher::MakeGroup(const v1::AttachRequest& request, const Subscription* replaced,
                            Call& call) {
  const std::string& topic = request.topic();
  const std::optional<records::Lifetime> lifetime = LifetimeOf(request, call.caller.principal);
  const bool is_temporary = lifetime && lifetime->temporary();
  ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomToWrite());
  if (lifetime && topic == absl::StrCat(kDeadLetterPrefix, request.group())) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "a group's dead letters last as long as the group; read them with another one");
  }
  ESCROW_RETURN_IF_REFUSED(replaced != nullptr
                               ? CheckMayDelete(*replaced, call.caller.principal, std::nullopt)
                               : CheckMayAddTopic(state_, request.group(), topic, lifetime));
  if (!IsTemporaryName(topic)) ESCROW_RETURN_IF_REFUSED(admission_.CheckTopicAvailable(topic));
  // No operator could make a temporary group ahead of its consumer.
  if (!config_.auto_create && !is_temporary) return RefuseUnknownGroup(request.group(), topic);
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(subscriber_.Admit(topic, request.start(), /*by_queue=*/false, offset));

  if (replaced != nullptr) reaper_.DeleteDefinedGroup(*replaced);
  writer_.AddSubscription(request.group(), topic, offset, {.lifetime = lifetime});
  call.reply.mutable_attach()->set_created(true);
  call.reply.mutable_attach()->set_temporary(is_temporary);
  return kAccepted;
}

Refusal Attacher::CheckOwnsTopic(const std::string& topic, OwnerId owner) const {
  ESCROW_RETURN_IF_REFUSED(admission_.CheckTopicAvailable(topic));
  if (state_.attachments.Find({{.topic = topic}, owner}) != nullptr) return kAccepted;
  return Refuse(v1::Error::IN_USE, "temporary topic ", topic,
                " has another owner; only that one may consume from it");
}

Refusal Attacher::CheckMayDelete(const Subscription& defined, const Principal& principal,
                                 std::optional<OwnerId> leaving) const {
  ESCROW_RETURN_IF_REFUSED(CheckMadeBy(defined, principal));
  const auto stays = [&](const auto& attached) { return attached.first.owner != leaving; };
  if (std::ranges::any_of(state_.attachments.OwnersOf({defined.group, defined.topic->name}),
                          stays)) {
    return Refuse(v1::Error::IN_USE, "consumer group ", defined.group,
                  " has a consumer, so it cannot be deleted or defined anew; close that one first");
  }
  if (defined.Count(Lease::Phase::kLeased) + defined.Count(Lease::Phase::kStaged) > 0) {
    return Refuse(v1::Error::IN_USE, "consumer group ", defined.group,
                  " has messages that are leased or part of a transaction, so it cannot be deleted "
                  "or defined anew; acknowledge them or give them back first");
  }
  return kAccepted;
}

Refusal Attacher::Detach(const v1::DetachRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateTarget(request.group(), request.topic()));
  if (!request.delete_() || !request.owner().empty())
    ESCROW_RETURN_IF_REFUSED(ValidateOwner(request.owner()));
  call.reply.mutable_detach();
  const AttachmentId id{AttachTarget::Of(request.group(), request.topic()),
                        HashOwner(request.owner())};
  if (!request.delete_()) {
    if (state_.attachments.Find(id) != nullptr) reaper_.Detach(id);
    return kAccepted;
  }
  const Subscription* defined = FindDefined(state_, request.group());
  if (defined == nullptr || (!request.topic().empty() && request.topic() != defined->topic->name)) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "no consumer has defined a group ",
                  Quote(request.group()),
                  "; an operator can delete any other group with `escrowctl group delete`");
  }
  ESCROW_RETURN_IF_REFUSED(CheckMayDelete(*defined, call.caller.principal, id.owner));
  reaper_.DeleteDefinedGroup(*defined);
  return kAccepted;
}

void Attacher::Start() {
  for (const auto& [id, attachment] : state_.attachments.all())
    timers_.attachments.Linger(id, now_.steady + Millis(attachment.linger_ms));
}

void Attacher::OnSessionClosed(SessionId session) {
  for (const AttachmentId& id : timers_.attachments.BoundTo(session)) Unbind(id, session);
}

void Attacher::OnRightsChanged(SessionId session, const Principal& principal) {
  for (const AttachmentId& id : timers_.attachments.BoundTo(session)) {
    if (!Rights(principal).Cover(v1::Grant::CONSUME, id.target.topic, id.target.group))
      Unbind(id, session);
  }
}

void Attacher::Unbind(const AttachmentId& id, SessionId session) {
  timers_.attachments.Unbind(id, session,
                             now_.steady + Millis(state_.attachments.Find(id)->linger_ms));
}

}  // namespace escrow::core
