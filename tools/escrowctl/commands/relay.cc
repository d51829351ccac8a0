// escrowctl relay: from an outbox table into topics.
#include <algorithm>
#include <csignal>
#include <optional>
#include <thread>

#include "absl/strings/str_join.h"
#include "common/request_checks.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/relay/dry_run.h"
#include "tools/escrowctl/relay/metrics.h"
#include "tools/escrowctl/relay/row_mover.h"

namespace escrow::ctl {
namespace {

constexpr const char* kRelayNotes = R"(
It sends each committed row as an event, and then deletes or marks it, as its flags say. Rows go in
the order of the table's auto-increment or identity column; without one, it says how to add it. It
may be killed at any time, and several may run on one table.

The URL is postgresql://USER[:PASSWORD]@HOST[:PORT]/DATABASE, or the same with mysql://. Put one with
a password in ESCROW_DATABASE, since other users can read command lines.

Examples:
  escrowctl relay --database postgresql://shop@db.example/shop --source /shop/outbox --dry-run
  escrowctl relay --source /shop/outbox --delete
  escrowctl relay --source /shop/events --table app.events --topic orders --payload-column body \
    --status-column status --pending-value PENDING --sent-value SENT)";

// The least time between two tries of a row that was left.
constexpr std::chrono::milliseconds kShortestPass(500);

struct RelayArgs {
  std::optional<std::string> database;
  OutboxLayout layout;
  EventDefaults events;
  std::uint64_t batch = 256;
  std::chrono::milliseconds poll{200};
  bool once = false;
  bool dry_run = false;
  std::string metrics_listen;
};

std::string DescribeSentRowHandling(const OutboxLayout& layout) {
  if (layout.deletes) return " Sent rows are deleted.";
  std::vector<std::string> marks = {layout.status, layout.sent_flag, layout.sent_at};
  std::erase(marks, "");
  return marks.empty() ? "" : " Sent rows are marked in " + absl::StrJoin(marks, " and ") + ".";
}

absl::Status AnnounceLayout(Outbox& outbox) {
  const OutboxLayout& layout = outbox.layout();
  std::vector<std::string> uses;
  for (const auto& [use, column] : {std::pair("id", layout.id),
                                    {"order", layout.order},
                                    {"topic", layout.topic},
                                    {"type", layout.type},
                                    {"ordering key", layout.key},
                                    {"properties", layout.headers},
                                    {"body", layout.payload}}) {
    if (!column.empty()) uses.push_back(absl::StrCat(use, " from ", column));
  }
  PrintNotice(absl::StrCat("Reading ", layout.table, ": ", absl::StrJoin(uses, ", "),
                           layout.key.empty() ? ", no ordering key." : ".",
                           DescribeSentRowHandling(layout)));
  // A misspelt --pending-value would otherwise look like an empty table.
  return outbox.InTransaction([&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(const std::vector<std::string> others, outbox.FindOtherStatuses());
    if (others.empty()) return absl::OkStatus();
    PrintNotice(absl::StrCat("Only rows whose ", layout.status, " is ", layout.pending_value,
                             " are sent, not those with: ", absl::StrJoin(others, ", "), "."));
    return absl::OkStatus();
  });
}

// Repeats the pass until it can do no more about the rows that it leaves.
absl::Status MoveAll(Outbox& outbox, RowMover& mover) {
  for (bool stalled = false;; mover.StartNewPass()) {
    for (std::size_t found = 1; found > 0;) {
      ESCROW_ASSIGN_OR_RETURN(found, mover.MoveBatch(outbox));
    }
    const RelayPass& pass = mover.pass();
    if (pass.left == 0) return absl::OkStatus();
    // Another relay may be at work on them.
    const bool new_locks =
        std::ranges::any_of(pass.locked_rows, [](const auto& row) { return row.second == 1; });
    const bool was_stalled = std::exchange(stalled, pass.finished == 0);
    if (stalled && !new_locks && (pass.bad + pass.locked > 0 || was_stalled))
      return absl::OkStatus();
    if (stalled) std::this_thread::sleep_for(kShortestPass);
  }
}

absl::Status RelayOnce(const Output& output, Outbox& outbox, RowMover& mover) {
  const absl::Status moved = MoveAll(outbox, mover);
  if (!moved.ok()) return Prefixed(moved, "stopped after sending ", mover.sent(), " rows");

  const RelayPass& pass = mover.pass();
  Json result = {{"sent", mover.sent()},
                 {"duplicates", mover.duplicates()},
                 {"bad_rows", Json::array()},
                 {"locked_rows", Json::array()}};
  for (const auto& [id, cause] : pass.bad_rows)
    result["bad_rows"].push_back({{"id", NameOf(id)}, {"cause", cause}});
  for (const auto& [id, passes] : pass.locked_rows) result["locked_rows"].push_back(NameOf(id));
  ESCROW_RETURN_IF_ERROR(output.Print(
      result, Report().Fields(result, {{"Rows sent", "sent"}, {"Sent before", "duplicates"}})));
  if (pass.left == 0) return absl::OkStatus();
  return Refused("rows are left: ", pass.bad, " that cannot be sent, ", pass.locked,
                 " that are locked, and the later ones with their keys.");
}

// Goes on through any outage of the database or the broker.
class RelayService {
 public:
  // `metrics` may be null.
  RelayService(const RelayArgs& args, Outbox outbox, RowMover& mover, RelayMetrics* metrics)
      : args_(args),
        layout_(outbox.layout()),
        outbox_(std::move(outbox)),
        mover_(mover),
        metrics_(metrics) {}

  absl::Status Run() {
    constexpr std::chrono::milliseconds kFirstPause(100);
    constexpr std::chrono::milliseconds kLongestPause(5000);
    std::chrono::milliseconds pause = kFirstPause;
    for (absl::Status last;;) {
      const absl::Status status = Step();
      if (absl::IsDataLoss(status) || absl::IsInvalidArgument(status)) return status;
      if (status != last) {
        PrintNotice(status.ok() ? "Relaying again."
                                : absl::StrCat("Will try again: ", status.message()));
      }
      last = status;
      if (!status.ok()) {
        health_.is_failing = true;
        ++health_.errors;
        Publish();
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
      absl::StatusOr<Outbox> opened =
          Outbox::Open(*args_.database, layout_, Outbox::Access::kReadWrite);
      if (!opened.ok()) return AsRefusal(opened.status());
      outbox_ = *std::move(opened);
    }
    const Clock::time_point began = Clock::now();
    const std::uint64_t left_before = mover_.pass().left;
    ESCROW_ASSIGN_OR_RETURN(const std::size_t found, mover_.MoveBatch(*outbox_));
    NoteBatch(began, /*reached_end=*/found < args_.batch);
    // However many rows are stuck, a pass gets beyond them, and they take a quarter of the time.
    const bool left_more = mover_.pass().left > left_before;
    if (left_more) next_pass_at_ += 4 * (Clock::now() - began);
    if (found < args_.batch) std::this_thread::sleep_for(args_.poll);
    if (Clock::now() >= next_pass_at_ && (!left_more || found < args_.batch)) {
      mover_.StartNewPass();
      next_pass_at_ = Clock::now() + kShortestPass;
    }
    return absl::OkStatus();
  }

  void NoteBatch(Clock::time_point began, bool reached_end) {
    const RelayPass& pass = mover_.pass();
    // A row that is locked for the first time is most likely another relay's.
    const std::uint64_t locked =
        std::ranges::count_if(pass.locked_rows, [](const auto& row) { return row.second > 1; });
    // Until a pass has reached the end, it may yet come upon those of the last one.
    health_.bad = std::max(pass.bad, reached_end ? 0 : health_.bad);
    health_.locked = std::max(locked, reached_end ? 0 : health_.locked);
    if (reached_end && pass.bad + locked == 0) health_.caught_up_at = began;
    health_.is_failing = false;
    Publish();
  }

  void Publish() {
    health_.sent = mover_.sent();
    health_.duplicates = mover_.duplicates();
    if (metrics_ != nullptr) metrics_->Publish(health_);
  }

  const RelayArgs& args_;
  const OutboxLayout layout_;
  std::optional<Outbox> outbox_;
  RowMover& mover_;
  RelayMetrics* const metrics_;
  RelayHealth health_;
  Clock::time_point next_pass_at_ = Clock::now() + kShortestPass;
};

absl::Status CheckRelayFlags(const RelayArgs& args) {
  const OutboxLayout& layout = args.layout;
  if (args.batch == 0 || args.batch > request_limits::kMessagesPerRequest) {
    return BadUsage("--batch: it must be from 1 to ", request_limits::kMessagesPerRequest, ".");
  }
  if (!args.metrics_listen.empty() && !Address::Parse(args.metrics_listen)) {
    return BadUsage("--metrics-listen: write HOST:PORT, such as 127.0.0.1:9465.");
  }
  if (args.events.source.empty()) return BadUsage("--source: it may not be empty.");
  if (!args.events.topic.empty()) {
    const absl::Status legal = request_limits::CheckTopicName(args.events.topic);
    if (!legal.ok()) return BadUsage("--topic: ", legal.message());
  }
  if (!layout.deletes && !layout.marks() && !args.dry_run) {
    return BadUsage(
        "say what becomes of a row once it is sent. --delete deletes it; --status-column, "
        "--sent-flag-column or --sent-at-column marks it. --dry-run shows what would be sent.");
  }
  if (layout.status.empty() || layout.deletes) return absl::OkStatus();
  if (layout.sent_value.empty()) return BadUsage("--status-column needs --sent-value or --delete.");
  if (layout.sent_value != layout.pending_value) return absl::OkStatus();
  return BadUsage("--sent-value must differ from --pending-value.");
}

absl::Status Relay(Context& context, const RelayArgs& args) {
  ESCROW_RETURN_IF_ERROR(CheckRelayFlags(args));
  // A database that goes away must not end us.
  std::signal(SIGPIPE, SIG_IGN);
  OutboxLayout layout = args.layout;
  layout.needs_topic = args.events.topic.empty();
  absl::StatusOr<Outbox> outbox =
      Outbox::Open(*args.database, layout,
                   args.dry_run ? Outbox::Access::kReadOnly : Outbox::Access::kReadWrite);
  if (!outbox.ok()) {
    return absl::IsInvalidArgument(outbox.status()) ? outbox.status() : AsRefusal(outbox.status());
  }
  ESCROW_RETURN_IF_ERROR(AsRefusal(AnnounceLayout(*outbox)));
  if (args.dry_run) return PrintDryRun(context.output, *outbox, args.events, args.batch);
  RowMover mover(context.client, args.events, args.batch);
  if (args.once) return RelayOnce(context.output, *outbox, mover);
  std::unique_ptr<RelayMetrics> metrics;
  if (!args.metrics_listen.empty()) {
    ESCROW_ASSIGN_OR_RETURN(
        metrics, RelayMetrics::Serve(*Address::Parse(args.metrics_listen), args.events.source));
    PrintNotice(absl::StrCat("Metrics are at http://", metrics->address().ToString(), "/metrics"));
  }
  return RelayService(args, *std::move(outbox), mover, metrics.get()).Run();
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
  column("--id-column", layout.id, "Unique and never NULL. Default: id");
  column("--payload-column", layout.payload, "The body. Default: payload");
  column("--type-column", layout.type, "The event's type and tag. Default: type or event_type");
  column("--key-column", layout.key, "The ordering key. Default: aggregateid or aggregate_id")
      .Excludes(verb.Switch("--unordered", layout.unordered, "Keep no order, and use no key"));
  column("--order-column", layout.order,
         "An integer that grows within each key. Default: the one that the database numbers");
  column("--headers-column", layout.headers, "A JSON object, whose members become properties");
  verb.RepeatedText("--property-column", layout.properties, "Becomes a property; may be repeated")
      .Named("COLUMN");
}

void AddFinishFlags(Command& verb, OutboxLayout& layout) {
  const Flag deletes = verb.Switch("--delete", layout.deletes, "Delete each row once it is sent");
  const Flag status =
      verb.Text("--status-column", layout.status, "Send only rows with --pending-value here")
          .Named("COLUMN");
  status.Needs(verb.Text("--pending-value", layout.pending_value, "The status of an unsent row")
                   .Needs(status));
  verb.Text("--sent-value", layout.sent_value, "Keep sent rows, and set their status to this")
      .Needs(status)
      .Excludes(deletes);
  verb.Text("--sent-flag-column", layout.sent_flag, "Keep sent rows, and set this boolean")
      .Named("COLUMN")
      .Excludes(deletes);
  verb.Text("--sent-at-column", layout.sent_at,
            "Keep sent rows, and set this time, NULL until then")
      .Named("COLUMN")
      .Excludes(deletes);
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
  verb.Text("--source", args.events.source, "The events' source: a lasting name for this table")
      .Required();
  AddLayoutFlags(verb, args);
  AddFinishFlags(verb, args.layout);
  verb.Text("--content-type", args.events.content_type, "The payloads' media type");
  verb.Number("--batch", args.batch, "Rows at a time, up to 1024");
  verb.Duration("--poll", args.poll, "The pause when no row is waiting",
                std::chrono::milliseconds(1), std::chrono::hours(1));
  verb.Switch("--skip-durability-check", args.layout.skips_durability_check,
              "Accept a server that does not sync its log at COMMIT");
  const Flag once =
      verb.Switch("--once", args.once, "Stop when no row is waiting, or at the first failure");
  const Flag dry_run =
      verb.Switch("--dry-run", args.dry_run, "List what would be sent, change nothing, and stop");
  verb.Text("--metrics-listen", args.metrics_listen, "Serve its lag and errors to Prometheus here")
      .Named("HOST:PORT")
      .Excludes(once)
      .Excludes(dry_run);
}

}  // namespace escrow::ctl
