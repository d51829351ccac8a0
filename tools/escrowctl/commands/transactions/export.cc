// escrowctl txn export: the whole messages of transactions.
#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/numbers.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/pipeline.h"
#include "tools/escrowctl/commands/transactions/selection.h"
#include "tools/escrowctl/commands/transactions/verbs.h"
#include "tools/escrowctl/events/cloud_event.h"
#include "tools/escrowctl/render/json_views.h"

namespace escrow::ctl {
namespace {

// Each reply may have 4 MiB.
constexpr std::size_t kExportsPerTrip = 32;

struct TxnExportArgs {
  TxnSelection selection;
  bool cloudevents = false;
  bool raw = false;
};

// Holds one round trip's messages at a time, however many there are.
class Exporter {
 public:
  Exporter(Client& client, const TxnExportArgs& args) : client_(client), args_(args) {}

  absl::Status Run() {
    ESCROW_ASSIGN_OR_RETURN(const std::vector<std::string> chosen, Choose());
    const std::span<const std::string> ids = chosen;
    absl::Status status;
    for (std::size_t at = 0; at < ids.size() && status.ok(); at += kExportsPerTrip) {
      status = ExportSome(ids.subspan(at, std::min(kExportsPerTrip, ids.size() - at)));
    }
    if (status.ok() && gaps_ > 0) status = Refused("the export is incomplete.");
    return args_.cloudevents ? status : list_.Finish(status, "");
  }

 private:
  absl::StatusOr<std::vector<std::string>> Choose() {
    const TxnSelection& selection = args_.selection;
    std::vector<std::string> ids;
    if (!selection.is_named()) {
      ESCROW_RETURN_IF_ERROR(selection.ForEachMatch(
          client_, [&](const v1::TransactionInfo& match) { ids.push_back(match.id()); }));
      return ids;
    }
    ESCROW_ASSIGN_OR_RETURN(const ListFile names, selection.Names());
    if (const auto* file = std::get_if<IdFile>(&names)) return file->ids;
    std::set<std::string> seen;
    const auto take = [&](const std::string& key, const std::vector<v1::TransactionInfo>& matches) {
      if (matches.empty()) NoteGap("No transaction has the key '" + key + "'");
      for (const v1::TransactionInfo& match : matches) {
        if (seen.insert(match.id()).second) ids.push_back(match.id());
      }
    };
    ESCROW_RETURN_IF_ERROR(selection.ForEachKey(client_, std::get<KeyFile>(names), take));
    return ids;
  }

  absl::Status ExportSome(std::span<const std::string> ids) {
    std::vector<v1::Command> commands(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i)
      commands[i].mutable_get_transaction()->set_id(ids[i]);
    ESCROW_ASSIGN_OR_RETURN(auto replies, CallAll(client_, std::move(commands)));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (replies[i].has_error()) {
        NoteGap(replies[i].error().message());
      } else {
        ESCROW_RETURN_IF_ERROR(ExportAllParts(std::move(*replies[i].mutable_get_transaction())));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ExportAllParts(v1::GetTransactionResponse page) {
    const v1::TransactionInfo transaction = page.transaction();
    std::uint32_t gone = 0;
    for (std::uint32_t part = 0; part < transaction.messages();) {
      if (part > 0) {
        ESCROW_ASSIGN_OR_RETURN(page, FetchTransaction(client_, transaction.id(), part));
      }
      ESCROW_RETURN_IF_ERROR(Write(page, transaction));
      for (const v1::DamagedMessage& damaged : page.damaged()) {
        const auto rank = static_cast<std::uint32_t>(damaged.offset());
        NoteGap(MessageId(transaction.id(), rank) + " is damaged: " + damaged.detail());
      }
      const int taken = page.messages_size() + page.damaged_size();
      if (taken == 0) ++gone;
      part += std::max(taken, 1);
    }
    if (gone > 0) {
      NoteGap(
          absl::StrCat("Retention has taken ", Counted(gone, "message"), " of ", transaction.id()));
    }
    return absl::OkStatus();
  }

  absl::Status Write(const v1::GetTransactionResponse& page,
                     const v1::TransactionInfo& transaction) {
    Json rows = Json::array();
    for (const v1::StoredMessage& stored : page.messages()) {
      if (args_.cloudevents) {
        ESCROW_RETURN_IF_ERROR(
            PrintLine(WriteCloudEvent(stored, MessageId(transaction.id(), stored.part()))));
      } else {
        rows.emplace_back(ToJson(stored))
            .update({{"state", ToJson(transaction.state())}, {"group", transaction.group()}});
      }
    }
    return list_.Print(rows);
  }

  void NoteGap(const std::string& text) {
    PrintNotice(text);
    ++gaps_;
  }

  Client& client_;
  const TxnExportArgs& args_;
  ListPrinter list_{Output(/*json=*/true), {}};
  std::size_t gaps_ = 0;
};

absl::Status ExportBody(Client& client, const std::string& id) {
  std::uint32_t part = 0;
  if (const std::size_t dot = id.find('.');
      dot != std::string::npos && !absl::SimpleAtoi(id.substr(dot + 1), &part)) {
    return BadUsage("'", id, "' is not a message id.");
  }
  ESCROW_ASSIGN_OR_RETURN(const auto found, FetchTransaction(client, id, part));
  if (found.messages().empty() || found.messages(0).part() != part) {
    return Refused("message ", id, " does not exist, is damaged or is no longer retained.");
  }
  if (id.find('.') == std::string::npos && found.transaction().messages() > 1) {
    PrintNotice(absl::StrCat("This is the first of ", found.transaction().messages(),
                             " messages. The next is ", id, ".1."));
  }
  return PrintRaw(found.messages(0).message().body());
}

absl::Status ExportTransactions(Context& context, const TxnExportArgs& args) {
  ESCROW_RETURN_IF_ERROR(args.selection.Validate());
  if (args.raw && args.selection.id.empty()) return BadUsage("--raw takes one message's ID.");
  if (args.raw) return ExportBody(context.client, args.selection.id);
  return Exporter(context.client, args).Run();
}

}  // namespace

void AddTxnExport(Command& noun) {
  Command& verb = noun.Add("export", "Write out the whole messages of transactions", R"(
It prints a JSON array with a message on each line. A body that is not UTF-8 is in body_base64.
An id, a key or a file may name decided transactions too. What is damaged, unknown or no longer
retained is named on standard error, and the exit code is 1.

Examples:
  escrowctl txn export --group orders --state parked > parked.json
  escrowctl txn export 5f0c2a9e41d7b386-17 --cloudevents > events.jsonl
  escrowctl txn export 5f0c2a9e41d7b386-17.2 --raw > invoice.pdf)");
  TxnExportArgs& args = verb.Runs(ExportTransactions);
  args.selection.AddTo(verb);
  verb.Switch("--raw", args.raw, "Only the bytes of one message's body")
      .Excludes(verb.Switch("--cloudevents", args.cloudevents,
                            "JSON Lines that 'escrowctl send --cloudevents' reads"));
}

}  // namespace escrow::ctl
