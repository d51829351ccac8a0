#include "tools/escrowctl/relay/dry_run.h"

#include <set>

#include "common/status_macros.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/relay/batch.h"

namespace escrow::ctl {
namespace {

class DryRun {
 public:
  DryRun(const Output& output, Outbox& outbox, const EventDefaults& defaults)
      : outbox_(outbox),
        defaults_(defaults),
        printer_(output, {{"ROW", "id"},
                          {"ACTION", "action"},
                          {"TOPIC", "topic"},
                          {"TYPE", "type"},
                          {"KEY", "key"},
                          {"SIZE", "bytes", AsSize},
                          {"CAUSE", "cause"}}) {}

  absl::Status Run(std::uint64_t batch_size) {
    ESCROW_RETURN_IF_ERROR(printer_.Finish(PrintAll(batch_size), "No row is waiting."));
    PrintNotice("This was a dry run. Nothing was sent or changed.");
    return bad_ == 0 ? absl::OkStatus() : Refused(bad_, " of the rows could not be sent.");
  }

 private:
  // It remembers the key of each.
  static constexpr std::uint64_t kMostBadRows = 10'000;

  absl::Status PrintAll(std::uint64_t batch_size) {
    for (ScanPosition position; bad_ <= kMostBadRows;) {
      Batch batch(outbox_, defaults_);
      Json lines = Json::array();
      ESCROW_RETURN_IF_ERROR(AsRefusal(batch.Find(batch_size, position)));
      ESCROW_RETURN_IF_ERROR(AsRefusal(outbox_.InTransaction([&] {
        const absl::Status read = batch.Read();
        return read.ok() ? Describe(batch, lines) : read;
      })));
      if (batch.rows().empty()) return absl::OkStatus();
      // Outside the transaction, since a pager may keep it waiting.
      ESCROW_RETURN_IF_ERROR(printer_.Print(lines));
      position.after = batch.rows().back().head;
    }
    return Refused("stopped, since over ", kMostBadRows, " rows could not be sent.");
  }

  absl::Status Describe(Batch& batch, Json& lines) {
    while (true) {
      ESCROW_ASSIGN_OR_RETURN(const std::span<BatchRow> rows, batch.LoadNext());
      if (rows.empty()) return absl::OkStatus();
      for (const BatchRow& row : rows) {
        if (row.state != BatchRow::State::kLocked) lines.push_back(LineFor(row));
      }
    }
  }

  Json LineFor(const BatchRow& row) {
    Json line = {{"id", NameOf(row.head.id)},
                 {"action", "send"},
                 {"key", NameOf(row.head.key)},
                 {"bytes", row.head.payload_bytes}};
    if (row.state == BatchRow::State::kWaiting || held_keys_.contains(row.head.exact_key)) {
      line["action"] = "wait";
      line["cause"] = "an earlier row with its key cannot be sent";
    } else if (row.state == BatchRow::State::kBad) {
      line["action"] = "refuse";
      line["cause"] = row.cause;
      ++bad_;
      if (!row.head.key.empty()) held_keys_.insert(row.head.exact_key);
    } else {
      line["topic"] = row.event.topic();
      line["type"] = row.event.event().type();
    }
    return line;
  }

  Outbox& outbox_;
  const EventDefaults& defaults_;
  ListPrinter printer_;
  std::set<std::string> held_keys_;
  std::uint64_t bad_ = 0;
};

}  // namespace

absl::Status PrintDryRun(const Output& output, Outbox& outbox, const EventDefaults& defaults,
                         std::uint64_t batch_size) {
  return DryRun(output, outbox, defaults).Run(batch_size);
}

}  // namespace escrow::ctl
