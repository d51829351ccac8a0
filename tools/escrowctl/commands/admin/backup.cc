// escrowctl backup: a copy of a running broker's log, as a data directory.
#include <filesystem>
#include <optional>

#include "absl/time/clock.h"
#include "broker/repair/repair.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/commands/nouns.h"
#include "tools/escrowctl/render/log_views.h"

namespace escrow::ctl {
namespace {

constexpr const char* kBackupNotes = R"(
The copy holds all that the broker had confirmed when the command began. It is verified and synced
before the command succeeds. To restore it, start a broker on it or on a copy of it: that broker
starts with check-backs and delivery paused.

Example:
  escrowctl backup /srv/backups/escrow-monday)";

struct BackupArgs {
  std::string directory;
};

absl::Status RequireEmpty(const std::string& directory) {
  const auto names = storage::PosixFileSystem().List(directory);
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(AsRefusal(names.status()));
  if (names->empty()) return absl::OkStatus();
  return Refused(directory, " is not empty; name a new or empty directory.");
}

// Writes the responses of ReadLog as segment files.
class SegmentWriter {
 public:
  explicit SegmentWriter(std::string directory) : directory_(std::move(directory)) {}

  absl::Status Write(const v1::ReadLogResponse& part) {
    if (!part.segment_header().empty()) {
      ESCROW_RETURN_IF_ERROR(file_ ? file_->Sync() : files_.CreateDirectories(directory_));
      const std::string path = storage::SegmentPath(directory_, LogPosition{part.position()});
      ESCROW_ASSIGN_OR_RETURN(file_, files_.Open(path, storage::OpenMode::kCreateEmpty));
      size_ = 0;
    }
    if (!file_) return Refused("the broker's answer does not begin with a segment");
    ESCROW_RETURN_IF_ERROR(Append(part.segment_header()));
    return Append(part.data());
  }

  absl::Status Sync() {
    ESCROW_RETURN_IF_ERROR(file_->Sync());
    return files_.SyncDirectory(directory_);
  }

 private:
  absl::Status Append(const std::string& bytes) {
    return file_->Write(std::exchange(size_, size_ + bytes.size()), bytes);
  }

  storage::FileSystem& files_ = storage::PosixFileSystem();
  const std::string directory_;
  std::shared_ptr<storage::File> file_;
  std::uint64_t size_ = 0;
};

// Copies from the first response up to the end that it names.
absl::Status CopyLog(Client& client, v1::ReadLogResponse part, const std::string& directory) {
  const std::uint64_t start = part.position();
  const std::uint64_t end = part.end();
  const std::uint64_t log_id = part.log_id();
  SegmentWriter writer(directory);
  while (true) {
    const std::uint64_t reached = std::min(part.position() + part.data().size(), end);
    part.mutable_data()->resize(reached - part.position());
    ESCROW_RETURN_IF_ERROR(AsRefusal(writer.Write(part)));
    if (reached == end) return AsRefusal(writer.Sync());
    Progress::Show(absl::StrCat("Copied ", FormatByteSize(reached - start), " of ",
                                FormatByteSize(end - start)));
    v1::ReadLogRequest request;
    request.set_position(reached);
    ESCROW_ASSIGN_OR_RETURN(part, client.Call(&Admin::ReadLog, request));
    if (part.log_id() != log_id || part.position() != reached || part.data().empty()) {
      return Refused("the broker now serves another log.");
    }
  }
}

absl::StatusOr<repair::LogAnalysis> FinishBackup(storage::DataDirectory& directory, LogPosition end,
                                                 absl::Time began) {
  Progress::Show("Verifying");
  ESCROW_ASSIGN_OR_RETURN(
      repair::LogAnalysis copy,
      repair::AnalyzeLog({.directory = directory.log_path(), .known_durable = end}));
  if (copy.NeedsRepair()) {
    const Json damage = DamageJson(copy).front();
    return Refused("the copy is damaged in ", AsText(damage.at("file")), " at offset ",
                   AsText(damage.at("offset")),
                   "; stop the broker and run 'escrowctl log verify' on its own directory.");
  }
  ESCROW_RETURN_IF_ERROR(repair::EndCopy(
      copy, OperatorName(), "restored from a backup of " + AsTime(absl::ToUnixMillis(began))));
  ESCROW_RETURN_IF_ERROR(directory.Finish(storage::OfflineOperation::kBackup));
  return copy;
}

absl::StatusOr<repair::LogAnalysis> TakeBackup(Client& client, const std::string& path) {
  const Progress progress;
  const absl::Time began = absl::Now();
  ESCROW_ASSIGN_OR_RETURN(auto first, client.Call(&Admin::ReadLog, v1::ReadLogRequest()));
  const LogPosition end{first.end()};
  const auto directory = storage::DataDirectory::Open(path);
  ESCROW_RETURN_IF_ERROR(AsRefusal(directory.status()));
  // Another backup may have come and gone since the directory was found empty.
  if (std::error_code error; std::filesystem::exists((*directory)->log_path(), error)) {
    return RequireEmpty(path);
  }
  ESCROW_RETURN_IF_ERROR(AsRefusal((*directory)->Begin(storage::OfflineOperation::kBackup)));

  absl::Status status = CopyLog(client, std::move(first), (*directory)->log_path());
  if (!absl::IsUnavailable(status)) {
    v1::ReadLogRequest done;
    done.set_done(true);
    // Retention goes on within a minute anyway.
    client.Call(&Admin::ReadLog, done).IgnoreError();
  }
  if (status.ok()) {
    absl::StatusOr<repair::LogAnalysis> copy = FinishBackup(**directory, end, began);
    if (copy.ok()) return copy;
    status = AsRefusal(copy.status());
  }
  return absl::Status(status.code(), absl::StrCat(status.message(), " The backup in ", path,
                                                  " is unfinished; delete it."));
}

absl::Status Backup(Context& context, const BackupArgs& args) {
  ESCROW_RETURN_IF_ERROR(RequireEmpty(args.directory));
  ESCROW_ASSIGN_OR_RETURN(const repair::LogAnalysis copy,
                          TakeBackup(context.client, args.directory));
  Json result = ToJson(copy);
  result["directory"] = args.directory;
  Report report;
  report.Line(absl::StrCat("Backed up ", AsSize(result.at("bytes")), " to ", args.directory, "."));
  if (!copy.log.damage.empty()) report.Line().Table(result.at("damage"), DamageColumns());
  ESCROW_RETURN_IF_ERROR(context.output.Print(result, report));
  if (copy.log.damage.empty()) return absl::OkStatus();
  return Refused("the backup is complete, but some of its messages are damaged.");
}

}  // namespace

void AddBackup(Command& program) {
  Command& verb = program.Add("backup", "Copy a running broker's data", kBackupNotes);
  verb.Text("DIR", verb.Runs(Backup).directory, "A new or empty directory").Required();
}

}  // namespace escrow::ctl
