#include "broker/core/sessions.h"

namespace escrow::core {

void Sessions::Open(SessionId id, std::string name, Principal principal) {
  const ConnectionId connection = HashAddress(name);
  open_[id] = {
      .name = std::move(name), .connection = connection, .principal = std::move(principal)};
}

void Sessions::Close(SessionId id) {
  Discharge(id, Get(id).unsent_bytes);
  open_.erase(id);
}

std::optional<SessionId> Sessions::StreamOf(ProducerId producer) const {
  const auto found = streams_.find(producer);
  return found == streams_.end() ? std::nullopt : std::optional(found->second);
}

Call Sessions::StartCall(SessionId id, std::uint64_t request_id) {
  Call call{.session = id, .caller = Get(id)};
  call.reply.set_request_id(request_id);
  return call;
}

void Sessions::Answer(Call&& call, Refusal refusal) {
  if (refusal) {
    *call.reply.mutable_error() = *std::move(refusal);
    call.to_load.clear();
  }
  Emit({.session = call.session,
        .message = std::move(call.reply),
        .to_load = std::move(call.to_load),
        .filter = std::move(call.filter),
        .leases = call.leases});
}

void Sessions::Emit(Effect&& effect) {
  effect.charged_bytes = std::visit([](const auto& m) { return m.ByteSizeLong(); }, effect.message);
  for (const Extent item : effect.to_load) effect.charged_bytes += item.size;
  if (effect.filter) effect.charged_bytes += effect.filter->SpaceUsed();
  Get(effect.session).unsent_bytes += effect.charged_bytes;
  unsent_bytes_ += effect.charged_bytes;
  journal_.Emit(std::move(effect));
}

Refusal Sessions::CheckNotCongested(SessionId id) const {
  if (!IsCongested(id)) return kAccepted;
  return Refuse(
      v1::Error::RETRY_LATER,
      "too many messages are still on their way to clients; read the replies, then repeat");
}

}  // namespace escrow::core
