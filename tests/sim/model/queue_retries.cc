#include "tests/sim/model/queue_retries.h"

#include <algorithm>

#include "tests/sim/model/expiry.h"

namespace escrow::sim {
namespace {

// Set if a consumer has handed the message itself back.
std::optional<std::uint64_t> CopiedOffset(const v1::Message& message) {
  const auto found = message.properties().find(kCopyOf);
  if (found == message.properties().end()) return std::nullopt;
  return std::stoull(found->second);
}

}  // namespace

QueueRetries::Attempt QueueRetries::AttemptOf(const v1::SendBackRequest& request) const {
  if (const auto origin = CopiedOffset(request.copy().message()))
    return {*origin, request.copy().retries()};
  const std::uint64_t offset = request.place().offset();
  return request.place().topic_id() == retry_topic_id_ ? copies_.at(offset) : Attempt{offset};
}

void QueueRetries::OnSendBackAsked(const v1::SendBackRequest& request) {
  ++failures_[AttemptOf(request).origin].asked;
}

void QueueRetries::OnSentBack(const v1::SendBackRequest& request,
                              const v1::SendBackResponse& response) {
  const auto [origin, retries] = AttemptOf(request);
  world_.Count(request.has_copy() ? "copy sent back" : "message sent back");
  world_.Require(
      response.dead_letter() == (request.dead_letter() || retries >= request.max_retries()),
      "offset ", origin, " was given up at the wrong attempt");
  failures_[origin].must_have_died |= response.dead_letter();
  if (!response.dead_letter()) promised_.insert({origin, retries + 1});
}

void QueueRetries::OnOriginal(const v1::Delivery& delivery) {
  failures_[delivery.offset()].expires_at_ms = delivery.stored().message().expires_at_ms();
}

void QueueRetries::OnPulled(const Execution& execution, const v1::PullQueueResponse& response) {
  retry_topic_id_ = response.topic_id();
  retry_topic_end_ = std::max(retry_topic_end_, response.end_offset());
  for (const v1::Delivery& delivery : response.deliveries()) {
    world_.Count("delivery of a retry");
    const v1::StoredMessage& stored = delivery.stored();
    const std::optional<std::uint64_t> copied = CopiedOffset(stored.message());
    const Attempt attempt{copied.value_or(stored.retry_of_offset()), stored.retries()};
    if (!copied) {
      v1::Delivery original = delivery;
      original.set_offset(attempt.origin);
      ledger_.OnVisible(kTopics.front(), original);
    }
    if (attempt.retries == 0) world_.Count("redriven to a retry topic");
    // Only a dead letter can have been redriven.
    if (failures_[attempt.origin].letters.empty())
      RequireUnexpired(world_, execution, stored.message());
    world_.Require(copies_.try_emplace(delivery.offset(), attempt).first->second == attempt,
                   "promise 1: offset ", delivery.offset(), " of the retry topic has changed");
    delivered_.insert(attempt);
    failures_[attempt.origin].copies.try_emplace(delivery.offset(), now_);
    RequireAskedFor(attempt.origin);
  }
}

void QueueRetries::OnLetters(const v1::ReadResponse& response) {
  world_.Require(response.damaged().empty(), "promise 6: a dead letter is damaged");
  for (const v1::Delivery& letter : response.deliveries()) {
    world_.Count("dead letter of a queue");
    const std::optional<std::uint64_t> copied = CopiedOffset(letter.stored().message());
    if (!copied) ledger_.OnVisible(kTopics.front(), letter);
    const std::uint64_t origin = copied.value_or(letter.dead_letter_of().offset());
    letters_.try_emplace(letter.offset(), DeadLetter{origin});
    failures_[origin].letters.insert(letter.offset());
    RequireAskedFor(origin);
  }
}

void QueueRetries::RequireAskedFor(std::uint64_t origin) {
  const Failure& failure = failures_[origin];
  world_.Require(failure.copies.size() + failure.letters.size() <= failure.asked,
                 "promise 7: offset ", origin, " returned without a send-back or a redrive");
}

void QueueRetries::OnRedriveAsked(const v1::RedriveRequest& request) {
  for (const std::uint64_t offset : request.offsets()) {
    DeadLetter& letter = letters_.at(offset);
    letter.may_be_discarded |= request.discard();
    if (request.discard() || letter.redrive_asked != kNotYet) continue;
    letter.redrive_asked = now_;
    ++failures_[letter.origin].asked;
  }
}

std::string QueueRetries::FindDebt() const {
  const auto may_have_expired = [&](const Failure& failure) {
    return MayHaveExpired(world_, failure.expires_at_ms);
  };
  std::size_t excused = 0;
  for (const auto& [origin, failure] : failures_) {
    if (may_have_expired(failure)) excused += failure.asked - failure.copies.size();
  }
  if (copies_.size() + excused < retry_topic_end_)
    return "a message of the retry topic was not delivered";
  for (const Attempt& attempt : promised_) {
    if (!delivered_.contains(attempt) && !may_have_expired(failures_.at(attempt.origin)))
      return absl::StrCat("offset ", attempt.origin, " was sent back, and has not come again");
  }
  for (const auto& [origin, failure] : failures_) {
    if (failure.must_have_died && failure.letters.empty())
      return absl::StrCat("offset ", origin, " was given up, and is no dead letter");
  }
  for (const auto& [offset, letter] : letters_) {
    const Stamp asked = letter.redrive_asked;
    const auto is_later = [&](const auto& copy) { return copy.second > asked; };
    if (!letter.may_be_discarded &&
        std::ranges::none_of(failures_.at(letter.origin).copies, is_later)) {
      return absl::StrCat("dead letter ", offset, " has not come again");
    }
  }
  return "";
}

}  // namespace escrow::sim
