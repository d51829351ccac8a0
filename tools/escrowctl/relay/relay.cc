// escrowctl relay: from an outbox table into topics.
#include <algorithm>
#include <csignal>
#include <optional>
#include <thread>

#include "absl/strings/str_join.h"
#include "tools/escrowctl/events/message_limits.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/nouns.h"
#include "tools/escrowctl/relay/row_mover.h"

namespace escrow::ctl {
namespace {

constexpr const char* kRelayNotes = R"(
It sends each committed row as an event, and then DELETES the row, unless --sent-at-column or
--sent-flag-column names a mark. It may be killed at any time: the broker knows a row that is sent
again by --source and its id, so never use one id twice under one source.

The URL is postgresql://USER[:PASSWORD]@HOST[:PORT]/DATABASE, or the same with mysql://. Put one with
a password in ESCROW_DATABASE, since other users can read command lines.

Examples:
  escrowctl relay --database postgresql://shop@db.example/shop --source /shop/outbox
  escrowctl relay --source /shop/events --table app.events --topic orders --payload-column body \
    --sent-at-column published_at --once)";

struct RelayArgs {
  std::optional<std::string> database;
  OutboxLayout layout;
  EventDefaults events;
  std::uint64_t batch = 256;
  std::chrono::milliseconds poll{200};
  bool once = false;
};

void AnnounceLayout(const OutboxLayout& layout) {
  std::vector<std::string> uses;
  for (const auto& [use, column] : {std::pair("id", layout.id),
                                    {"topic", layout.topic},
                                    {"type", layout.type},
                                    {"ordering key", layout.key},
                                    {"body", layout.payload}}) {
    if (!column.empty()) uses.push_back(absl::StrCat(use, " from ", column));
  }
  const std::string mark = layout.sent_at + layout.sent_flag;
  Remark(absl::StrCat("Relaying ", layout.table, ": ", absl::StrJoin(uses, ", "),
                      ". Sent rows are ", mark.empty() ? "deleted" : "marked in " + mark, "."));
}

absl::Status RelayOnce(const Output& output, Outbox& outbox, RowMover& mover) {
  absl::StatusOr<std::size_t> found = 1;
  while (found.ok() && *found > 0) found = mover.MoveBatch(outbox);
  if (!found.ok()) return Prefixed(found.status(), "stopped after sending ", mover.sent(), " rows");

  Json bad = Json::array();
  for (const auto& [id, cause] : mover.bad_rows())
    bad.push_back({{"id", NameOf(id)}, {"cause", cause}});
  const Json result = {
      {"sent", mover.sent()}, {"duplicates", mover.duplicates()}, {"bad_rows", bad}};
  ESCROW_RETURN_IF_ERROR(output.Print(
      result, Report().Fields(result, {{"Rows sent", "sent"}, {"Sent before", "duplicates"}})));
  return bad.empty() ? absl::OkStatus() : Refused(bad.size(), " of the rows could not be sent.");
}

// Goes on through any outage of the database or the broker.
class RelayService {
 public:
  RelayService(const RelayArgs& args, Outbox outbox, RowMover& mover)
      : args_(args), layout_(outbox.layout()), outbox_(std::move(outbox)), mover_(mover) {}

  absl::Status Run() {
    constexpr std::chrono::milliseconds kFirstPause(100);
    constexpr std::chrono::milliseconds kLongestPause(5000);
    std::chrono::milliseconds pause = kFirstPause;
    for (absl::Status last;;) {
      const absl::Status status = Step();
      if (absl::IsDataLoss(status) || absl::IsInvalidArgument(status)) return status;
      if (status != last) {
        Remark(status.ok() ? "Relaying again."
                           : absl::StrCat("Will try again: ", status.message()));
      }
      last = status;
      if (!status.ok()) {
        outbox_.reset();
        std::this_thread::sleep_for(pause);
      }
      pause = status.ok() ? kFirstPause : std::min(2 * pause, kLongestPause);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Step() {
    if (!outbox_) {
      absl::StatusOr<Outbox> opened = Outbox::Open(*args_.database, layout_);
      if (!opened.ok()) return AsRefusal(opened.status());
      outbox_ = *std::move(opened);
    }
    const std::size_t bad_before = mover_.bad_rows().size();
    ESCROW_ASSIGN_OR_RETURN(const std::size_t found, mover_.MoveBatch(*outbox_));
    if (mover_.bad_rows().size() > bad_before) {
      // Counted from the last one, so that going through many leaves time for the good rows.
      retry_at_ = Clock::now() + std::chrono::seconds(5);
      return absl::OkStatus();
    }
    if (found < args_.batch) std::this_thread::sleep_for(args_.poll);
    if (bad_before > 0 && Clock::now() >= retry_at_) mover_.RetryBadRows();
    return absl::OkStatus();
  }

  const RelayArgs& args_;
  const OutboxLayout layout_;
  std::optional<Outbox> outbox_;
  RowMover& mover_;
  Clock::time_point retry_at_;
};

absl::Status Relay(Context& context, const RelayArgs& args) {
  if (args.batch == 0 || args.batch > kMessagesPerSend) {
    return BadUsage("--batch: it must be from 1 to ", kMessagesPerSend, ".");
  }
  // A database that goes away must not end us.
  std::signal(SIGPIPE, SIG_IGN);
  OutboxLayout layout = args.layout;
  layout.needs_topic = args.events.topic.empty();
  absl::StatusOr<Outbox> outbox = Outbox::Open(*args.database, layout);
  if (!outbox.ok()) {
    return absl::IsInvalidArgument(outbox.status()) ? outbox.status() : AsRefusal(outbox.status());
  }
  AnnounceLayout(outbox->layout());
  RowMover mover(context.client, args.events, args.batch);
  if (args.once) return RelayOnce(context.output, *outbox, mover);
  return RelayService(args, *std::move(outbox), mover).Run();
}

void AddLayoutFlags(Command& verb, RelayArgs& args) {
  OutboxLayout& layout = args.layout;
  const auto column = [&](const std::string& flag, std::string& target, const std::string& help) {
    return verb.Text(flag, target, help).Named("COLUMN");
  };
  verb.Text("--table", layout.table, "The outbox table").Named("[SCHEMA.]NAME");
  const Flag topic = verb.Text("--topic", args.events.topic, "One topic for all rows");
  column("--topic-column", layout.topic, "Default: topic, aggregatetype or aggregate_type")
      .Excludes(topic);
  verb.Text("--topic-prefix", args.events.topic_prefix, "Put before that column's value")
      .Excludes(topic);
  column("--id-column", layout.id, "The event's id. Default: id");
  column("--payload-column", layout.payload, "The body. Default: payload");
  column("--type-column", layout.type, "The event's type and tag. Default: type or event_type");
  column("--key-column", layout.key, "The ordering key. Default: aggregateid or aggregate_id")
      .Excludes(verb.Switch("--unordered", layout.unordered, "Use no ordering key"));
  column("--order-column", layout.order, "Send rows in this order. Default: by id");
  verb.RepeatedText("--property-column", layout.properties, "Becomes a property; may be repeated")
      .Named("COLUMN");
  const Flag sent_at = column("--sent-at-column", layout.sent_at,
                              "Keep sent rows, and set this time, NULL until then");
  const Flag sent_flag =
      column("--sent-flag-column", layout.sent_flag, "Keep sent rows, and set this boolean")
          .Excludes(sent_at);
  verb.Switch("--delete", layout.deletes, "Delete sent rows even if a column looks like a mark")
      .Excludes(sent_at)
      .Excludes(sent_flag);
}

}  // namespace

void AddRelay(Command& program) {
  Command& verb = program.Add("relay", "Move rows from an outbox table into topics", kRelayNotes);
  RelayArgs& args = verb.Runs(Relay);
  // As bytes, so that no complaint quotes a password.
  verb.Bytes("--database", args.database, "The database's URL")
      .Named("URL")
      .FromEnvironment("ESCROW_DATABASE")
      .Required();
  verb.Text("--source", args.events.source, "The events' source: a lasting name for this one table")
      .Required();
  AddLayoutFlags(verb, args);
  verb.Text("--content-type", args.events.content_type, "The payloads' media type");
  verb.Number("--batch", args.batch, "Rows at a time, up to 1024");
  verb.Duration("--poll", args.poll, "The pause when no row is waiting",
                std::chrono::milliseconds(1), std::chrono::hours(1));
  verb.Switch("--once", args.once, "Stop when no row is waiting, or at the first failure");
}

}  // namespace escrow::ctl
