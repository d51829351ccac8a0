// escrowctl receive: consume as a member of a group.
#include <algorithm>
#include <csignal>
#include <span>

#include "common/request_limits.h"
#include "common/units.h"
#include "sdk-common/src/uuid.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/pull_stream.h"
#include "tools/escrowctl/commands/messages/damage_counter.h"
#include "tools/escrowctl/commands/messages/start_flags.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/events/cloud_event.h"
#include "tools/escrowctl/render/formats.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kReceiveNotes = R"(
It takes messages away from the group's other consumers. To look without taking, use
'escrowctl topic read'. A message is acknowledged only after it has been written out in full.
--offset, --since and --from-end apply only if the group is new to the topic.

A message that --tags, --sql or --selector does not match stays for the group's other consumers, and
so do the later ones with its ordering key. If this command is the group's regular consumer, add
--skip-others.

With --temporary and no --group, it gets a group of its own, and takes nothing from anybody. A TOPIC
that begins with %TMP% is made as a temporary topic, and needs no --group. What is temporary ends
with the command, or --linger after the command is killed.

Examples:
  escrowctl receive orders --group billing
  escrowctl receive orders --group billing --count 0 --wait 1h
  escrowctl receive orders --temporary --from-end --count 0 --wait 1h
  escrowctl receive orders --group europe --sql "region = 'eu' AND total > 100" --skip-others
  escrowctl receive orders --group europe --selector "JMSType = 'paid' AND region LIKE 'eu-%'"
  escrowctl receive payments --group export --count 0 --cloudevents > events.jsonl
  escrowctl receive images --group by-hand --raw > logo.png)";

struct ReceiveArgs {
  std::string topic;
  std::string group;
  std::string tags;
  std::string sql;
  std::string selector;
  std::uint64_t count = 1;
  std::chrono::milliseconds wait = std::chrono::seconds(5);
  std::chrono::milliseconds lease = std::chrono::seconds(30);
  std::chrono::milliseconds linger = std::chrono::seconds(10);
  bool no_ack = false;
  bool temporary = false;
  bool exclusive = false;
  bool return_on_disconnect = false;
  bool skip_others = false;
  bool raw = false;
  bool cloudevents = false;
  StartFlags start;
};

bool BeginsAsTemporary(const std::string& name) {
  return name.starts_with(request_limits::kTemporaryPrefix);
}

std::string GroupToReceiveFor(const ReceiveArgs& args) {
  if (!args.group.empty()) return args.group;
  return BeginsAsTemporary(args.topic) ? args.topic
                                       : request_limits::kTemporaryPrefix + sdk::RandomUuid();
}

class Receiver {
 public:
  Receiver(Context& context, const ReceiveArgs& args)
      : client_(context.client),
        args_(args),
        group_(GroupToReceiveFor(args)),
        list_(context.output, {{"OFFSET", "offset"},
                               {"ID", "id"},
                               {"ATTEMPT", "attempt"},
                               {"TAG", "tag"},
                               {"KEYS", "keys"},
                               {"ORDERING KEY", "ordering_key"},
                               {"PROPERTIES", "properties"},
                               {"BODY", "", AsBody}}) {}

  absl::Status Run() {
    ESCROW_RETURN_IF_ERROR(OpenStreamIfNeeded());
    absl::Status status = ReceiveAll();
    status.Update(GiveBack(unwritten_, /*untried=*/true));
    status.Update(GiveBack(held_, /*untried=*/false));
    status.Update(damage_.status());
    if ((args_.raw || args_.cloudevents) && received_ > 0) return status;
    return list_.Finish(status, "No message came within " + FormatDuration(args_.wait) + ".");
  }

 private:
  static constexpr std::uint64_t kBatch = 256;

  absl::Status OpenStreamIfNeeded() {
    std::optional<v1::AttachRequest> attach;
    if (args_.temporary || args_.exclusive || BeginsAsTemporary(group_)) {
      attach.emplace().set_group(group_);
      attach->set_topic(args_.topic);
      *attach->mutable_start() = args_.start.ToStart();
      attach->set_temporary(args_.temporary);
      attach->set_exclusive(args_.exclusive);
      attach->set_linger_ms(static_cast<std::uint32_t>(args_.linger.count()));
    }
    if (!attach && !args_.return_on_disconnect) return absl::OkStatus();
    return stream_.emplace(std::move(attach)).Open(client_.options());
  }

  absl::Status ReceiveAll() {
    const std::uint64_t count = args_.count == 0 ? UINT64_MAX : args_.count;
    while (received_ < count) {
      ESCROW_ASSIGN_OR_RETURN(const auto pulled, AwaitMessages(count - received_));
      if (pulled.deliveries().empty()) break;
      received_ += pulled.deliveries_size();
      for (const v1::Delivery& delivery : pulled.deliveries())
        unwritten_.push_back(delivery.receipt());
      ESCROW_RETURN_IF_ERROR(Write(pulled));
      held_.insert(held_.end(), unwritten_.begin(), unwritten_.end());
      unwritten_.clear();
      if (!args_.no_ack) ESCROW_RETURN_IF_ERROR(AcknowledgeHeld());
    }
    return absl::OkStatus();
  }

  // Gives no deliveries only once the wait is over.
  absl::StatusOr<v1::PullResponse> AwaitMessages(std::uint64_t wanted) {
    using std::chrono::milliseconds;
    using std::chrono::steady_clock;
    constexpr milliseconds kLongestPull = std::chrono::minutes(1);
    v1::PullRequest request;
    request.set_topic(args_.topic);
    request.set_group(group_);
    request.set_max_messages(static_cast<std::uint32_t>(std::min(wanted, kBatch)));
    request.set_lease_ms(static_cast<std::uint32_t>(args_.lease.count()));
    *request.mutable_start() = args_.start.ToStart();
    if (!args_.tags.empty()) request.mutable_filter()->set_tags(args_.tags);
    if (!args_.sql.empty()) request.mutable_filter()->set_sql(args_.sql);
    if (!args_.selector.empty()) request.mutable_filter()->set_jms(args_.selector);
    request.set_ad_hoc(!args_.skip_others);
    request.set_return_on_disconnect(args_.return_on_disconnect);
    const std::chrono::seconds to_sift(1);

    const auto deadline = steady_clock::now() + args_.wait;
    while (true) {
      const auto wait = std::clamp(std::chrono::ceil<milliseconds>(deadline - steady_clock::now()),
                                   milliseconds(0), kLongestPull);
      request.set_wait_ms(static_cast<std::uint32_t>(wait.count()));
      ESCROW_ASSIGN_OR_RETURN(
          auto pulled,
          stream_ ? stream_->Pull(request) : client_.Call(&Broker::Pull, request, wait + to_sift));
      damage_.Add(pulled.damaged());
      if (!pulled.deliveries().empty() || steady_clock::now() >= deadline) return pulled;
    }
  }

  absl::Status Write(const v1::PullResponse& pulled) {
    if (!args_.raw && !args_.cloudevents) return list_.Print(ToJson(pulled.deliveries()));
    for (const v1::Delivery& delivery : pulled.deliveries()) {
      const v1::StoredMessage& stored = delivery.stored();
      ESCROW_RETURN_IF_ERROR(args_.raw
                                 ? PrintRaw(stored.message().body())
                                 : PrintLine(WriteCloudEvent(
                                       stored, MessageId(stored.transaction_id(), stored.part()))));
    }
    return absl::OkStatus();
  }

  absl::Status AcknowledgeHeld() {
    v1::AckRequest request;
    request.mutable_receipts()->Assign(held_.begin(), held_.end());
    held_.clear();
    ESCROW_ASSIGN_OR_RETURN(const auto acked, client_.Change(&Broker::Ack, request,
                                                             "The last messages may come again."));
    if (acked.refusals().empty()) return absl::OkStatus();
    return Refused(acked.refusals_size(),
                   " of the messages were written out but not acknowledged (",
                   acked.refusals(0).error().message(), "). Try a longer --lease.");
  }

  // Spares the group the wait for the leases to run out. A refusal means that one already has.
  absl::Status GiveBack(std::span<const std::string> rest, bool untried) {
    while (!rest.empty()) {
      const auto batch = rest.first(std::min<std::size_t>(rest.size(), kBatch));
      rest = rest.subspan(batch.size());
      v1::NackRequest request;
      request.mutable_receipts()->Assign(batch.begin(), batch.end());
      request.set_delay_ms(0);
      request.set_untried(untried);
      if (!untried) request.set_reason("escrowctl receive left it unacknowledged");
      ESCROW_RETURN_IF_ERROR(client_.Call(&Broker::Nack, request).status());
    }
    return absl::OkStatus();
  }

  Client& client_;
  const ReceiveArgs& args_;
  const std::string group_;
  std::optional<PullStream> stream_;
  ListPrinter list_;
  DamageCounter damage_;
  std::uint64_t received_ = 0;
  // The receipts of messages that are leased to us, before and after they are written out.
  std::vector<std::string> unwritten_;
  std::vector<std::string> held_;
};

absl::Status Receive(Context& context, const ReceiveArgs& args) {
  if (args.group.empty() && !args.temporary && !BeginsAsTemporary(args.topic))
    return BadUsage("--group is required, unless --temporary is given.");
  if (args.raw && context.output.json()) return BadUsage("--raw excludes --json.");
  if (args.cloudevents && context.output.json()) return BadUsage("--cloudevents excludes --json.");
  // A reader that has gone away must not end us before we have given its messages back.
  std::signal(SIGPIPE, SIG_IGN);
  return Receiver(context, args).Run();
}

}  // namespace

void AddReceive(Command& program) {
  Command& verb = program.Add("receive", "Receive and acknowledge messages", kReceiveNotes);
  ReceiveArgs& args = verb.Runs(Receive);
  verb.Text("TOPIC", args.topic, "The topic").Required();
  verb.Text("-g,--group", args.group, "The consumer group to receive for");
  verb.Switch("--temporary", args.temporary,
              "If the group is new, delete it when its consumers have gone");
  verb.Switch("--exclusive", args.exclusive,
              "Keep the group's other consumers out, or fail if one is attached");
  verb.Duration("--linger", args.linger, "For how long those two outlast a lost connection",
                std::chrono::milliseconds(1), request_limits::kLinger);
  verb.Switch("--return-on-disconnect", args.return_on_disconnect,
              "If this command is killed, its messages return at once, and not after --lease");
  const Flag tags = verb.Text("--tags", args.tags, "Only messages with these tags, as in 'a || b'");
  const Flag sql =
      verb.Text("--sql", args.sql, "Only those whose properties meet this SQL92 condition")
          .Excludes(tags);
  verb.Text("--selector", args.selector, "Only those that match this JMS message selector")
      .Excludes(tags)
      .Excludes(sql);
  verb.Switch("--skip-others", args.skip_others,
              "Skip what no recent filter of the group wants, for good, as a service does");
  verb.Number("-n,--count", args.count, "Stop after this many; 0 for no limit");
  verb.Duration("--wait", args.wait, "Stop once no message has come for this long");
  verb.Duration("--lease", args.lease, "How long the broker waits for each acknowledgement",
                std::chrono::milliseconds(1), std::chrono::hours(12));
  verb.Switch("--no-ack", args.no_ack, "Give the messages back at the end, as a failed attempt");
  const Flag raw = verb.Switch("--raw", args.raw,
                               "Write only the bodies, byte for byte, with nothing between them");
  verb.Switch("--cloudevents", args.cloudevents, "Write CloudEvents JSON, one event on each line")
      .Excludes(raw);
  args.start.AddTo(verb, /*offer_end=*/true);
}

}  // namespace escrow::ctl
