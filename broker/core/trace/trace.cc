#include "broker/core/trace/trace.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

// Of a key's messages, whether or not the caller may see them.
constexpr std::size_t kMatchesPerPage = 100;
constexpr std::uint64_t kNoBound = std::numeric_limits<std::int64_t>::max();

// Where a page begins. It holds no id, since that message may be hidden from the caller.
struct TraceCursor {
  // A text is tried as an id and then as a key. An ordering key has the other two.
  enum Phase : std::uint8_t { kParts, kKey, kUnreleased, kReleased };

  std::uint64_t phase = kParts;
  // The first part; the latest time of sending; or the offset to stay below.
  std::uint64_t from = 0;
  // For kKey: the messages of that millisecond that earlier pages have covered.
  std::uint64_t skip = 0;
};

Refusal ParseTraceCursor(const v1::TraceRequest& request, TraceCursor& cursor) {
  const bool is_ordered = !request.ordered_topic().empty();
  if (request.page_token().empty()) {
    if (is_ordered) cursor = {TraceCursor::kUnreleased, kNoBound};
    return kAccepted;
  }
  const std::vector<absl::string_view> words = absl::StrSplit(request.page_token(), ' ');
  const bool is_valid = words.size() == 3 && absl::SimpleAtoi(words[0], &cursor.phase) &&
                        absl::SimpleAtoi(words[1], &cursor.from) &&
                        absl::SimpleAtoi(words[2], &cursor.skip) &&
                        cursor.phase <= TraceCursor::kReleased &&
                        (cursor.phase >= TraceCursor::kUnreleased) == is_ordered &&
                        cursor.from <= kNoBound && cursor.skip <= limits::kExaminedPerPage;
  if (is_valid) return kAccepted;
  return RefusePageToken(request.page_token());
}

// Each of its searches fills the page, and gives where the next page begins if it is not through.
class TraceSearch {
 public:
  using Next = std::optional<TraceCursor>;

  TraceSearch(const TraceSources& sources, const std::string& text, TracePage& page)
      : state_(sources.state), history_(sources.history), text_(text), page_(page) {}

  Next ByIdOrKey(TraceCursor cursor) {
    if (cursor.phase == TraceCursor::kKey) return ByKey(cursor);
    const Next next = ById(cursor.from);
    return next ? next : ByKey({TraceCursor::kKey, kNoBound});
  }

  Next ByOrderingKey(const Topic& topic, TraceCursor cursor) {
    if (cursor.phase == TraceCursor::kReleased) return AmongReleased(topic, cursor.from);
    const Next next = AmongUnreleased(topic, cursor.from);
    return next ? next : AmongReleased(topic, kNoBound);
  }

 private:
  Next ById(std::uint64_t first_part) {
    if (!id_ || !page_.MaySee(id_->transaction)) return std::nullopt;
    if (absl::StrContains(text_, '.')) {
      page_.Add(*id_);
      return std::nullopt;
    }
    const std::uint64_t parts = CountParts(id_->transaction);
    for (std::uint64_t part = first_part; part < parts; ++part) {
      if (part > first_part && page_.is_full()) return TraceCursor{TraceCursor::kParts, part};
      page_.Add(MessageId{id_->transaction, static_cast<std::uint32_t>(part)});
    }
    if (parts == 0) page_.Add(id_->transaction);
    return std::nullopt;
  }

  std::uint64_t CountParts(TransactionId id) {
    if (const Transaction* undecided = state_.transactions.Find(id))
      return undecided->halves.size();
    if (const records::Record* outcome = page_.lookups().FindOutcome(id)) {
      return MessagesOf(*outcome).size();
    }
    // Retention has taken the record that would tell.
    const std::vector<HeldMessage> held = state_.held.FindFrom({id}, limits::kPageSize);
    return held.empty() ? 1 : held.back().id.part + 1;
  }

  Next ByKey(TraceCursor cursor) {
    const auto from_ms = static_cast<std::int64_t>(cursor.from);
    Lookups& lookups = page_.lookups();
    const std::vector<KeyMatch> matches = lookups.Take(
        lookups.trails().FindMessages(text_, {from_ms}, cursor.skip + kMatchesPerPage + 1));
    const auto count_at = [&](std::int64_t ms, std::size_t among) -> std::size_t {
      return std::ranges::count(matches | std::views::take(among), ms, &KeyMatch::sent_at_ms);
    };
    // Retention may have taken those rows since.
    const std::size_t first = count_at(from_ms, cursor.skip);
    for (std::size_t next = first; next < matches.size(); ++next) {
      const KeyMatch& match = matches[next];
      const MessageId id{match.id, match.part};
      const bool is_shown = !WasFoundById(id) && page_.MaySee(match.id);
      if (next == first + kMatchesPerPage || (is_shown && page_.is_full())) {
        return TraceCursor{TraceCursor::kKey, static_cast<std::uint64_t>(match.sent_at_ms),
                           count_at(match.sent_at_ms, next)};
      }
      if (is_shown) page_.Add(id);
    }
    return std::nullopt;
  }

  bool WasFoundById(MessageId id) const {
    return absl::StrContains(text_, '.') ? id_ == id : id_ && id_->transaction == id.transaction;
  }

  Next AmongUnreleased(const Topic& topic, std::uint64_t below) {
    Half last{.topic = topic.id, .half_offset = below, .key = HashOrderingKey(text_)};
    while (const std::optional<Held::Place> ahead = state_.held.NextAhead(last)) {
      if (page_.is_full()) return TraceCursor{TraceCursor::kUnreleased, last.half_offset};
      last.half_offset = ahead->half_offset;
      if (const auto entry = page_.lookups().FindEntry({kHalfTopic, last.half_offset})) {
        AddIfOrdered(entry->item);
      }
    }
    return std::nullopt;
  }

  // An index of ordering keys would slow every send, so this looks through the topic's own.
  Next AmongReleased(const Topic& topic, std::uint64_t below) {
    constexpr std::uint64_t kEntriesPerRead = 1024;
    const OrderingKey key = HashOrderingKey(text_);
    below = std::min(below, topic.next_offset);
    for (std::uint64_t examined = 0; below > topic.first_offset; examined += kEntriesPerRead) {
      if (examined >= limits::kExaminedPerPage) return TraceCursor{TraceCursor::kReleased, below};
      const std::uint64_t first = below - std::min(below - topic.first_offset, kEntriesPerRead);
      const std::vector<TopicEntry> entries =
          page_.lookups().Take(history_.ReadTopic(topic, first, below, kEntriesPerRead));
      for (const TopicEntry& entry : entries | std::views::reverse) {
        if (entry.key != key) continue;
        if (page_.is_full()) return TraceCursor{TraceCursor::kReleased, entry.offset + 1};
        AddIfOrdered(entry.item);
      }
      below = first;
    }
    return std::nullopt;
  }

  // The index has only a hash of the key.
  void AddIfOrdered(Extent body) {
    page_.lookups().Charge(1);
    const std::optional<v1::StoredMessage> stored = page_.lookups().ReadBody(body);
    if (!stored || stored->message().ordering_key() != text_) return;
    const std::optional<MessageId> id = IdOf(*stored);
    if (id && page_.MaySee(id->transaction)) page_.Add(*id);
  }

  const State& state_;
  History& history_;
  const std::string& text_;
  const std::optional<MessageId> id_ = MessageId::Parse(text_);
  TracePage& page_;
};

}  // namespace

Refusal Trace(const TraceSources& sources, const v1::TraceRequest& request, Call& call) {
  if (request.key_or_id().empty()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "give the key or the id to trace");
  }
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the key", request.key_or_id(), limits::kAttributeBytes));
  if (!request.group().empty()) {
    ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  }
  TraceCursor cursor;
  ESCROW_RETURN_IF_REFUSED(ParseTraceCursor(request, cursor));
  const Topic* topic = sources.state.topics.Find(request.ordered_topic());
  if (!request.ordered_topic().empty() && (topic == nullptr || topic->hidden())) {
    return RefuseUnknownTopic(request.ordered_topic());
  }

  TracePage page(sources, request.group(), call);
  TraceSearch search(sources, request.key_or_id(), page);
  const TraceSearch::Next next =
      topic != nullptr ? search.ByOrderingKey(*topic, cursor) : search.ByIdOrKey(cursor);
  v1::TraceResponse& response = *call.reply.mutable_trace();
  response.set_now_ms(sources.now.wall_ms);
  if (next)
    response.set_next_page_token(absl::StrCat(next->phase, " ", next->from, " ", next->skip));
  return page.failure();
}

}  // namespace escrow::core
