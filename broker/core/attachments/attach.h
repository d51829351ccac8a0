// The rules for attaching and detaching: an owner that comes back in time loses nothing, and no
// client can end what an operator or another service has made. See attach.proto.
#pragma once

#include "broker/core/attachments/reaper.h"
#include "broker/core/delivery/rations.h"
#include "broker/core/delivery/subscribe.h"

namespace escrow::core {

class Attacher {
 public:
  Attacher(const State& state, Writer& writer, const Config& config, const Moment& now,
           const Pressure& pressure, Timers& timers, const Admission& admission,
           Subscriber& subscriber, LongPolls& polls, Reaper& reaper)
      : state_(state),
        writer_(writer),
        config_(config),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        admission_(admission),
        subscriber_(subscriber),
        polls_(polls),
        reaper_(reaper) {}

  Refusal Attach(const v1::AttachRequest& request, Call& call);
  Refusal Detach(const v1::DetachRequest& request, Call& call);

  // After recovery no owner has a stream, and each has its whole linger to come back in.
  void Start();
  void OnSessionClosed(SessionId session);
  // A stream keeps nothing attached that its key has lost the right to.
  void OnRightsChanged(SessionId session, const Principal& principal);

 private:
  Refusal Declare(const v1::AttachRequest& request, Call& call);
  Refusal CheckNoRival(const AttachmentId& id, bool exclusive) const;
  Refusal Admit(const AttachmentId& id, const Attachment& wanted, SessionId stream);
  Refusal AdmitRecord(const AttachTarget& target);
  // These find or make what is to be attached to. Nothing is refused after them.
  Refusal OpenTemporaryTopic(const v1::AttachRequest& request, Call& call);
  Refusal OpenGroup(const v1::AttachRequest& request, OwnerId owner, Call& call);
  Refusal MakeGroup(const v1::AttachRequest& request, const Subscription* replaced, Call& call);

  Refusal CheckOwnsTopic(const std::string& topic, OwnerId owner) const;
  // `leaving` is an owner that does not count as attached.
  Refusal CheckMayDelete(const Subscription& defined, const Principal& principal,
                         std::optional<OwnerId> leaving) const;
  void Unbind(const AttachmentId& id, SessionId session);

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  const Admission& admission_;
  Subscriber& subscriber_;
  LongPolls& polls_;
  Reaper& reaper_;

  // Apart, so that those who come to work off a backlog do not wait behind the others.
  WriteRation lasting_groups_;
  WriteRation other_targets_;
};

}  // namespace escrow::core
