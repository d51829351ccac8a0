// escrowctl dlq: the messages that a consumer group has given up on.
#include <algorithm>
#include <optional>
#include <span>

#include "absl/strings/str_replace.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/list_flags.h"
#include "tools/escrowctl/commands/messages/damage_counter.h"
#include "tools/escrowctl/commands/messages/letter_list.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr std::uint64_t kLettersPerCall = 1024;
constexpr const char* kKeyHelp = "Only those with this business key or id";

constexpr const char* kDlqNotes = R"(
After its group's last attempt, a message moves to the topic %DLQ%<group>. It stays there, whatever
the retention, until it is redriven or discarded.

Columns:
  OFFSET     Its number among the group's dead letters, for --offset
  FROM       The topic and offset that it came from, and that a redrive returns it to
  ATTEMPTS   How often a handler had it
  REASON     What its last nack said, or else why the group gave up

Examples:
  escrowctl dlq list billing
  escrowctl dlq redrive billing)";

// Not the ordering key: customer 1007 is not order 1007.
bool HasKeyOrId(const v1::StoredMessage& stored, const std::string& text) {
  const v1::Message& message = stored.message();
  return std::ranges::count(message.keys(), text) > 0 || message.origin().message_id() == text ||
         stored.transaction_id() == text ||
         absl::StrCat(stored.transaction_id(), ".", stored.part()) == text;
}

std::string AsAttemptsOfDeath(const Json& death) { return AsCountIfAny(death.at("attempts")); }

std::string AsWholeReason(const Json& death) {
  std::string reason = AsText(death.at("reason"));
  if (!reason.empty()) return reason;
  return death.at("cause").is_null()
             ? ""
             : "(" + absl::StrReplaceAll(AsText(death.at("cause")), {{"_", " "}}) + ")";
}

std::string AsShortReason(const Json& death) {
  constexpr std::size_t kPreviewCharacters = 80;
  return Shortened(AsWholeReason(death), kPreviewCharacters);
}

struct DlqArgs {
  std::string group;
  std::string topic;
  std::string key;
  std::vector<std::uint64_t> offsets;
  ListFlags list;
  std::uint64_t first_offset = 0;
  std::uint64_t limit = 100;
  bool full = false;
  bool lists = false;
  bool discard = false;
  bool yes = false;
  std::string reason;

  std::string dead_letter_topic() const { return "%DLQ%" + group; }
  bool Selects(const v1::Delivery& letter) const {
    return (topic.empty() || letter.dead_letter_of().topic() == topic) &&
           (key.empty() || HasKeyOrId(letter.stored(), key));
  }
};

// Fails for an unknown group, so that a mistyped name does not pass for one without dead letters.
absl::StatusOr<bool> HasDeadLetters(Client& client, const DlqArgs& args) {
  v1::ListGroupsRequest request;
  request.set_group(args.group);
  bool found = false;
  const auto look = [&](const v1::ListGroupsResponse& page) -> absl::StatusOr<bool> {
    found = std::ranges::any_of(page.groups(), [&](const v1::GroupInfo& progress) {
      return progress.topic() == args.dead_letter_topic() && progress.lag() > 0;
    });
    return !found;
  };
  ESCROW_RETURN_IF_ERROR(client.ForEachPage(&Admin::ListGroups, request, look));
  return found;
}

// Hands over the letters that are dead now, a page at a time, while `visit` gives true. Those that
// die meanwhile are left out, or a redrive to a failing consumer would never end.
template <typename Visit>
absl::Status ForEachPageOfLetters(Client& client, const DlqArgs& args, Visit visit) {
  v1::ReadRequest request;
  request.set_topic(args.dead_letter_topic());
  request.set_owed_to(args.group);
  request.set_max_messages(kLettersPerCall);
  request.set_with_deaths(args.lists);
  request.mutable_start()->set_offset(args.first_offset);
  for (std::optional<std::uint64_t> end; !end || request.start().offset() < *end;) {
    ESCROW_ASSIGN_OR_RETURN(auto page, client.Call(&Broker::Read, request));
    if (!end) end = page.end_offset();
    const auto drop_later = [&](auto& letters) {
      while (!letters.empty() && letters.rbegin()->offset() >= *end) letters.RemoveLast();
    };
    drop_later(*page.mutable_deliveries());
    drop_later(*page.mutable_damaged());
    ESCROW_ASSIGN_OR_RETURN(const bool wants_more, visit(page));
    if (!wants_more) break;
    request.mutable_start()->set_offset(page.next_offset());
  }
  return absl::OkStatus();
}

absl::Status PrintLetters(Context& context, const DlqArgs& args, ListPrinter& list) {
  ESCROW_ASSIGN_OR_RETURN(const bool has_any, HasDeadLetters(context.client, args));
  if (!has_any) return absl::OkStatus();
  const std::uint64_t limit = args.limit == 0 ? UINT64_MAX : args.limit;
  DamageCounter damage;
  std::optional<std::uint64_t> left_at;
  const auto print_page = [&](const v1::ReadResponse& page) -> absl::StatusOr<bool> {
    damage.Add(page.damaged());
    Json rows = Json::array();
    for (const v1::Delivery& letter : page.deliveries()) {
      if (left_at || !args.Selects(letter)) continue;
      if (list.count() + rows.size() < limit) {
        rows.push_back(ToJson(letter));
      } else {
        left_at = letter.offset();
      }
    }
    ESCROW_RETURN_IF_ERROR(list.Print(rows));
    return !left_at;
  };
  ESCROW_RETURN_IF_ERROR(ForEachPageOfLetters(context.client, args, print_page));
  if (left_at) PrintNotice(absl::StrCat("There are more. Go on with --offset ", *left_at, "."));
  return damage.status();
}

absl::Status ListLetters(Context& context, const DlqArgs& args) {
  ListPrinter list(context.output, {{"OFFSET", "offset"},
                                    {"DIED", "released_at_ms", AsTime},
                                    {"FROM", "dead_letter_of", AsPlacement},
                                    {"ID", "id"},
                                    {"TAG", "tag"},
                                    {"KEYS", "keys"},
                                    {"ATTEMPTS", "death", AsAttemptsOfDeath},
                                    {"REASON", "death", args.full ? AsWholeReason : AsShortReason},
                                    {"BODY", "", args.full ? AsBody : AsBodyPreview}});
  return list.Finish(PrintLetters(context, args, list), "There are no such dead letters.");
}

void AddDlqList(Command& noun) {
  Command& verb = noun.Add("list", "List a group's dead letters, oldest first", R"(
Examples:
  escrowctl dlq list billing --key order-1007 --full
  escrowctl dlq list billing --topic orders --limit 0 --json)");
  DlqArgs& args = verb.Runs(ListLetters);
  args.lists = true;
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.Text("--topic", args.topic, "Only those that came from this topic");
  verb.Text("--key", args.key, kKeyHelp);
  verb.Number("--offset", args.first_offset, "Start at this offset");
  verb.Number("--limit", args.limit, "Stop after this many; 0 lists all");
  verb.Switch("--full", args.full, "Do not cut long reasons and bodies short; --json never does");
}

// The offsets that the flags select, sorted. Damaged letters are selected only to be discarded.
absl::StatusOr<std::vector<std::uint64_t>> SelectLetters(Client& client, const DlqArgs& args,
                                                         std::optional<LetterList>& named,
                                                         DamageCounter& damage) {
  ESCROW_ASSIGN_OR_RETURN(const bool has_any, HasDeadLetters(client, args));
  if (!has_any) return std::vector<std::uint64_t>();
  std::vector<std::uint64_t> offsets = args.offsets;
  const auto gather = [&](const v1::ReadResponse& page) -> absl::StatusOr<bool> {
    for (const v1::Delivery& letter : page.deliveries()) {
      if (args.Selects(letter) && (!named || named->Take(letter.stored()))) {
        offsets.push_back(letter.offset());
      }
    }
    if (args.discard && args.topic.empty() && args.key.empty() && !named) {
      for (const v1::DamagedMessage& letter : page.damaged()) offsets.push_back(letter.offset());
    } else {
      damage.Add(page.damaged());
    }
    return true;
  };
  if (offsets.empty()) ESCROW_RETURN_IF_ERROR(ForEachPageOfLetters(client, args, gather));
  std::ranges::sort(offsets);
  return offsets;
}

absl::Status AskBeforeSettling(const DlqArgs& args, std::size_t count) {
  const std::string letters = Counted(count, "dead letter") + " of group " + args.group + "?";
  if (args.discard) {
    return AskFirst(Report().Line("A discarded message never returns to its group."),
                    "Discard " + letters);
  }
  return AskFirst(Report().Line("The group's consumers will get each of them again."),
                  "Redrive " + letters);
}

struct Settled {
  std::uint64_t count = 0;
  // The letters that stay dead.
  Json left = Json::array();
};

absl::Status SettleBatch(Client& client, const DlqArgs& args,
                         std::span<const std::uint64_t> offsets, Settled& settled) {
  auto request = AuditedRequest<v1::RedriveRequest>(args.reason);
  request.set_group(args.group);
  request.set_discard(args.discard);
  request.mutable_offsets()->Assign(offsets.begin(), offsets.end());
  while (!request.offsets().empty()) {
    ESCROW_ASSIGN_OR_RETURN(const auto reply, client.Change(&Admin::Redrive, request));
    settled.count += reply.count();
    request.clear_offsets();
    for (const v1::RedriveResponse::Refusal& refusal : reply.refusals()) {
      const bool made_progress =
          reply.count() > 0 || refusal.offset() != reply.refusals(0).offset();
      if (refusal.error().code() == v1::Error::RETRY_LATER && made_progress) {
        request.add_offsets(refusal.offset());
      } else {
        settled.left.push_back(
            {{"offset", refusal.offset()}, {"cause", refusal.error().message()}});
      }
    }
  }
  return absl::OkStatus();
}

absl::Status SettleLetters(Context& context, const DlqArgs& args) {
  std::optional<LetterList> named;
  if (args.list.file) {
    if (!args.yes) ESCROW_RETURN_IF_ERROR(args.list.CheckCanAsk());
    ESCROW_ASSIGN_OR_RETURN(const ListFile file, args.list.Read());
    named.emplace(file);
  }
  DamageCounter damage;
  ESCROW_ASSIGN_OR_RETURN(const auto offsets, SelectLetters(context.client, args, named, damage));
  if (named && !named->matched_heading().empty()) {
    ESCROW_RETURN_IF_ERROR(args.list.CheckMatchedHeading(named->matched_heading()));
  }
  absl::Status complete = named ? named->ReportMissing() : absl::OkStatus();
  complete.Update(damage.status());
  if (!args.yes && !offsets.empty()) {
    ESCROW_RETURN_IF_ERROR(AskBeforeSettling(args, offsets.size()));
  }
  const char* const done = args.discard ? "discarded" : "redriven";
  Settled settled;
  for (std::span<const std::uint64_t> rest = offsets; !rest.empty();) {
    const auto batch = rest.first(std::min<std::size_t>(rest.size(), kLettersPerCall));
    rest = rest.subspan(batch.size());
    if (const absl::Status status = SettleBatch(context.client, args, batch, settled);
        !status.ok()) {
      return Prefixed(status, "stopped with ", settled.count, " of ", offsets.size(), " ", done);
    }
  }
  if (settled.count > 0 || settled.left.empty() || context.output.json()) {
    ESCROW_RETURN_IF_ERROR(
        context.output.Print({{"group", args.group}, {done, settled.count}, {"left", settled.left}},
                             Report().Line(absl::StrCat("Dead letters of group ", args.group, " ",
                                                        done, ": ", settled.count))));
  }
  if (!settled.left.empty()) {
    const Json& first = settled.left.front();
    return Refused(settled.left.size(), " of the letters stay dead. The first is at offset ",
                   first.at("offset").get<std::uint64_t>(), ": ",
                   first.at("cause").get<std::string>(), ".");
  }
  if (settled.count == 0 && !args.offsets.empty()) {
    return Refused("no dead letter has such an offset. 'escrowctl dlq list' shows them.");
  }
  return complete;
}

DlqArgs& RunsOnLetters(Command& verb) {
  DlqArgs& args = verb.Runs(SettleLetters);
  verb.Text("GROUP", args.group, "The consumer group").Required();
  verb.RepeatedNumber("--offset", args.offsets, "Only this one of 'dlq list'; may be repeated")
      .Excludes(verb.Text("--topic", args.topic, "Only those that came from this topic"))
      .Excludes(verb.Text("--key", args.key, kKeyHelp))
      .Excludes(args.list.AddTo(verb));
  AddReasonFlag(verb, args.reason);
  AddYesFlag(verb, args.yes);
  return args;
}

void AddDlqRedrive(Command& noun) {
  RunsOnLetters(noun.Add("redrive", "Give dead letters back to their group", R"(
Without a flag it takes all that are dead now. Each returns to this group alone, at its own topic
and offset, with all its attempts anew. A letter that cannot return, such as one of a deleted topic,
stays dead and is named; the others go.

Examples:
  escrowctl dlq redrive billing
  escrowctl dlq redrive billing --file orders.txt --yes
  escrowctl dlq redrive billing --offset 3 --offset 7)"));
}

void AddDlqDiscard(Command& noun) {
  Command& verb = noun.Add("discard", "Give dead letters up for good", R"(
Without a flag it takes all that are dead now.

Example:
  escrowctl dlq discard billing --topic orders --yes)");
  RunsOnLetters(verb).discard = true;
}

}  // namespace

void AddDlq(Command& program) {
  Command& noun = program.Add("dlq", "List, redrive and discard dead letters", kDlqNotes);
  AddDlqList(noun);
  AddDlqRedrive(noun);
  AddDlqDiscard(noun);
}

}  // namespace escrow::ctl
