// escrowctl log: a data directory that no broker has open.
#include <algorithm>

#include "broker/repair/repair.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/json_views.h"
#include "tools/escrowctl/render/log_views.h"

namespace escrow::ctl {
namespace {

using storage::DataDirectory;
using storage::OfflineOperation;

constexpr const char* kLogNotes = R"(
These commands need no broker, and refuse a directory that one has open.
A position counts the log's bytes from its first ever; an offset counts those of one file.

Examples:
  escrowctl log verify --data-dir /var/lib/escrow
  escrowctl log repair --data-dir /var/lib/escrow)";

struct LogArgs {
  std::string data_dir;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  bool bodies = false;
  bool yes = false;
  bool dry_run = false;
};

template <auto Verb>
LogArgs& RunsOffline(Command& verb) {
  LogArgs& args = verb.Runs(+[](Context& context, const LogArgs& given) {
    return AsRefusal(Verb(context.output, given));
  });
  verb.Text("--data-dir", args.data_dir, "The broker's data directory").Named("DIR").Required();
  return args;
}

absl::StatusOr<repair::LogAnalysis> AnalyzeDirectory(const DataDirectory& directory) {
  const Progress progress;
  Progress::Show("Reading " + directory.log_path());
  ESCROW_ASSIGN_OR_RETURN(const LogPosition durable, repair::DurableByIndex(directory));
  return repair::AnalyzeLog({.directory = directory.log_path(), .known_durable = durable});
}

bool IsHarmless(const storage::Damage& damage) {
  return damage.kind == storage::Damage::Kind::kTornTail;
}

absl::Status VerifyLog(const Output& output, const LogArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto directory, DataDirectory::Look(args.data_dir));
  ESCROW_ASSIGN_OR_RETURN(const repair::LogAnalysis found, AnalyzeDirectory(*directory));
  const Json result = ToJson(found);
  Report report;
  report.Fields(result, {{"Segments", "segments"},
                         {"Size", "bytes", AsSize},
                         {"Records", "records"},
                         {"Start", "start"},
                         {"Checkpoint", "checkpoint"},
                         {"End", "end"}});
  const Json& damage = result.at("damage");
  damage.empty() ? report.Line().Line("No damage.") : report.Line().Table(damage, DamageColumns());
  ESCROW_RETURN_IF_ERROR(output.Print(result, report));
  if (found.NeedsRepair()) {
    return Refused("the log is damaged; 'escrowctl log repair' says what going on would cost.");
  }
  if (std::ranges::all_of(found.log.damage, IsHarmless)) return absl::OkStatus();
  return Refused("some messages are damaged. The broker runs on this log without a repair.");
}

void AddLogVerify(Command& noun) {
  RunsOffline<VerifyLog>(noun.Add("verify", "Check every checksum, and list the damage", R"(
It changes nothing. The exit code is 1 if there is damage; a torn tail is none.

Example:
  escrowctl log verify --data-dir /var/lib/escrow --json)"));
}

absl::StatusOr<Json> ItemJson(const storage::WalkResult& log, const storage::Item& item) {
  Json row = {{"position", ToInteger(item.extent.position)}, {"bytes", item.extent.size}};
  if (item.kind == storage::ItemKind::kBody) {
    v1::StoredMessage stored;
    const bool whole =
        stored.ParseFromArray(item.content.data(), static_cast<int>(item.content.size()));
    row.update({{"at_ms", whole ? Json(stored.sent_at_ms()) : Json()},
                {"kind", whole ? "body" : "lost_body"},
                {"fields", whole ? ToJson(stored) : Json::object()}});
    return row;
  }
  v1::records::Record record;
  ESCROW_RETURN_IF_ERROR(repair::ParseRecord(log, item, record));
  const auto* kind = v1::records::Record::descriptor()->FindFieldByNumber(record.kind_case());
  row.update({{"at_ms", record.at_ms()},
              {"kind", kind->name()},
              {"fields", FieldsJson(record.GetReflection()->GetMessage(record, kind))}});
  return row;
}

std::string AsFields(const Json& fields) {
  return fields.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

absl::Status PrintDamageNotice(const storage::WalkResult& log, const storage::WalkOptions& range) {
  absl::Status status;
  for (const storage::Damage& damage : log.damage) {
    if (damage.from + damage.size() <= range.from || damage.from >= range.to) continue;
    PrintNotice(absl::StrCat(damage.segment.path, " at offset ", damage.file_offset(), ": ",
                             damage.size(),
                             IsHarmless(damage) ? " bytes are a torn tail" : " bytes are damaged"));
    if (!IsHarmless(damage)) status = Refused("the log is damaged; see 'escrowctl log verify'.");
  }
  return status;
}

absl::Status DumpLog(const Output& output, const LogArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(const auto directory,
                          DataDirectory::Look(args.data_dir, OfflineOperation::kRepair));
  const storage::WalkOptions range{.directory = directory->log_path(),
                                   .from = LogPosition{args.from},
                                   .to = LogPosition{args.to == 0 ? UINT64_MAX : args.to}};
  ListPrinter list(output, {{"POSITION", "position"},
                            {"TIME", "at_ms", AsTime},
                            {"KIND", "kind"},
                            {"FIELDS", "fields", AsFields}});
  storage::WalkResult log;
  Json rows = Json::array();
  std::uint64_t bytes = 0;
  const auto visit = [&](const storage::Boundary& /*batch*/, const storage::Item& item) {
    constexpr std::uint64_t kBytesPerPrint = 64 << 10;
    if (item.extent.position < range.from || item.extent.position >= range.to ||
        (item.kind == storage::ItemKind::kBody && !args.bodies)) {
      return absl::OkStatus();
    }
    ESCROW_ASSIGN_OR_RETURN(Json row, ItemJson(log, item));
    rows.push_back(std::move(row));
    bytes += item.extent.size;
    if (bytes < kBytesPerPrint) return absl::OkStatus();
    bytes = 0;
    return list.Print(std::exchange(rows, Json::array()));
  };
  absl::Status status = WalkLog(storage::PosixFileSystem(), range, log, visit);
  status.Update(list.Print(rows));
  status.Update(PrintDamageNotice(log, range));
  return list.Finish(status, "There are no records in that part of the log.");
}

void AddLogDump(Command& noun) {
  Command& verb = noun.Add("dump", "Print the log's records", R"(
It changes nothing, and goes on past damage. Fields that are 0 or empty are left out.

Example:
  escrowctl log dump --data-dir /var/lib/escrow --from 1048576 --bodies --json)");
  LogArgs& args = RunsOffline<DumpLog>(verb);
  verb.Number("--from", args.from, "The first position").Named("POSITION");
  verb.Number("--to", args.to, "Stop before this position").Named("POSITION");
  verb.Switch("--bodies", args.bodies, "Print the messages too");
}

absl::Status RepairLog(const Output& output, const LogArgs& args) {
  ESCROW_RETURN_IF_ERROR(DataDirectory::Look(args.data_dir, OfflineOperation::kRepair).status());
  ESCROW_ASSIGN_OR_RETURN(const auto directory,
                          DataDirectory::Open(args.data_dir, OfflineOperation::kRepair));
  ESCROW_ASSIGN_OR_RETURN(const repair::LogAnalysis found, AnalyzeDirectory(*directory));
  if (!found.NeedsRepair() && !directory->IsUnfinished(OfflineOperation::kRepair)) {
    return output.Print(
        {{"repaired", false}, {"plan", nullptr}},
        Report().Line("The log needs no repair: the broker starts on it as it is."));
  }
  ESCROW_ASSIGN_OR_RETURN(const repair::RepairPlan plan, repair::PlanRepair(found));
  Json result = {{"repaired", false}, {"plan", PlanJson(found, plan)}};
  const Report cost = DescribePlan(result.at("plan"));
  if (args.dry_run) return output.Print(result, cost);
  if (args.yes) {
    PrintNotice(cost);
  } else if (!Confirm(cost, "Repair the log?")) {
    return Refused("nothing was changed. --yes repairs without asking.");
  }

  ESCROW_ASSIGN_OR_RETURN(const std::string aside,
                          repair::Repair(*directory, found, plan, OperatorName()));
  result["repaired"] = true;
  result["kept_in"] = aside;
  Report report;
  report.Line("The log is repaired. The bytes that were removed are in " + aside + ".");
  report.Line("The broker will start paused; 'escrowctl resume' ends that.");
  return output.Print(result, report);
}

void AddLogRepair(Command& noun) {
  Command& verb = noun.Add("repair", "Give up what is damaged, so that the broker starts", R"(
It says what would be given up, and asks. The removed bytes are kept in the data directory.
The broker then starts with check-backs and delivery paused.

Examples:
  escrowctl log repair --data-dir /var/lib/escrow --dry-run --json
  escrowctl log repair --data-dir /var/lib/escrow)");
  LogArgs& args = RunsOffline<RepairLog>(verb);
  const Flag yes = verb.Switch("-y,--yes", args.yes, "Do not ask first");
  verb.Switch("--dry-run", args.dry_run, "Only say what would be given up").Excludes(yes);
}

}  // namespace

void AddLog(Command& program) {
  Command& noun = program.Add("log", "Verify, read or repair a data directory", kLogNotes);
  AddLogVerify(noun);
  AddLogDump(noun);
  AddLogRepair(noun);
}

}  // namespace escrow::ctl
