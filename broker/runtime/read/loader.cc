#include "broker/runtime/read/loader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "broker/core/base/refusal.h"
#include "broker/runtime/read/loading.h"
#include "broker/runtime/read/read_lane.h"

namespace escrow::runtime {
namespace {

// A shorter one could run out while its pull waits for a turn, and use up the message's attempts.
constexpr core::Millis kShortestPacedLease = std::chrono::seconds(1);

}  // namespace

struct Loader::Load {
  storage::PinnedItems items;
  Effect effect;
  absl::Status result;
  // Those of the log's damage reports, when the last attempt began.
  std::uint64_t settlements = 0;
};

void Loader::Release(Effect&& effect, core::Deadline now) {
  if (effect.to_load.empty()) return sink_.Deliver(std::move(effect));
  const auto load = std::make_shared<Load>(Load{log_.Pin(effect.to_load), std::move(effect)});
  const std::optional<core::LeaseTerms>& leases = load->effect.leases;
  const bool is_of_backlog = DistanceOf(load->effect) > backlog_distance_;
  if (!is_of_backlog || !leases || leases->length < kShortestPacedLease) return Start(load);
  pacer_.Add(leases->subscription, load->effect.charged_bytes, now, [this, load] { Start(load); });
}

void Loader::Step(core::Deadline now) {
  pacer_.Step(now);
  for (const std::shared_ptr<Load>& load : std::exchange(waiting_, {})) {
    const bool has_news = load->settlements != log_.damage_reports().settlements();
    has_news ? Start(load) : waiting_.push_back(load);
  }
}

std::uint64_t Loader::DistanceOf(const Effect& effect) const {
  return commits_.durable() - std::ranges::min(effect.to_load, {}, &Extent::position).position;
}

void Loader::Start(const std::shared_ptr<Load>& load) {
  const Effect& effect = load->effect;
  Lane lane = ReadLane(DistanceOf(effect));
  if (effect.filter) lane = Lane::kColdRead;  // No filter may stall the core's thread.
  if (std::holds_alternative<v1::Check>(effect.message)) lane = Lane::kCheck;
  load->settlements = log_.damage_reports().settlements();
  executor_.Submit({.lane = lane,
                    .bytes = effect.charged_bytes,
                    .work = [load] { load->result = LoadMessages(load->items, load->effect); },
                    .then = [this, load] { OnLoaded(load); }});
}

void Loader::OnLoaded(const std::shared_ptr<Load>& load) {
  if (!load->result.ok()) {
    if (storage::IsBeingMended(load->result)) return waiting_.push_back(load);
    auto* reply = std::get_if<v1::Reply>(&load->effect.message);
    if (reply == nullptr) return core_.OnUnreadable(load->effect, load->result);
    *reply->mutable_error() = core::RefuseUnreadable(load->result);
  }
  sink_.Deliver(std::move(load->effect));
}

}  // namespace escrow::runtime
