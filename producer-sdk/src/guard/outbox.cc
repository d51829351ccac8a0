#include "producer-sdk/src/guard/outbox.h"

#include <algorithm>
#include <future>
#include <iostream>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/sql_transaction.h"

namespace escrow::sdk {

bool IsBrokerAway(const absl::Status& status) {
  return IsOutcomeUnknown(status) || KindOf(status) == ErrorKind::kUnavailable ||
         KindOf(status) == ErrorKind::kBufferFull || KindOf(status) == ErrorKind::kStorageFull;
}

Outbox::Outbox(ProducerCore& producer, std::shared_ptr<GuardTable> table,
               const GuardOptions& options)
    : producer_(producer),
      table_(std::move(table)),
      prepare_timeout_(options.prepare_timeout),
      max_messages_(options.max_outbox_messages),
      max_bytes_(options.max_outbox_bytes),
      on_warning_(options.on_warning) {}

absl::Status Outbox::Open(bool create) {
  is_away_ = !producer_.session().is_established();
  absl::Status ready = table_->FindOutbox();
  if (absl::IsNotFound(ready) && create && table_->CreateOutbox().ok())
    ready = table_->FindOutbox();
  // The drainer reports a count that keeps failing.
  if (ready.ok()) Count().IgnoreError();
  // Any other error may pass, and hide rows that must not be overtaken.
  if (!absl::IsNotFound(ready) && !absl::IsPermissionDenied(ready)) return ready;
  Warn(absl::StrCat("the guard has no outbox, so its transactions fail while the broker is away: ",
                    ready.message()));
  return absl::OkStatus();
}

absl::StatusOr<Outbox::Route> Outbox::HandOver(Database& db, const GuardTable::Mark& mark,
                                               const v1::PrepareRequest& transaction,
                                               std::size_t bytes) {
  const bool has_outbox = table_->has_outbox();
  const bool is_away = is_away_;
  KeyTable::Rider look_up;
  if (has_outbox && !is_away) look_up = table_->outbox().LookUpKeys(db.dialect(), transaction);
  ESCROW_RETURN_IF_ERROR(table_->Verify(db, mark, transaction.id(), look_up));
  if (transaction.messages().empty()) return Route::kNowhere;
  if (!has_outbox) return PrepareWithoutOutbox(transaction, bytes);
  if (is_away) return Write(db, transaction, /*is_outage=*/true);
  if (IsBehind(look_up)) return Write(db, transaction, /*is_outage=*/false);

  absl::Status prepared = PrepareInTime(transaction, bytes);
  if (prepared.ok()) return Route::kBroker;
  const ErrorKind kind = KindOf(prepared);
  if (!IsBrokerAway(prepared) && kind != ErrorKind::kLimitReached && kind != ErrorKind::kStaleId) {
    return prepared;
  }
  return Write(db, transaction, /*is_outage=*/kind != ErrorKind::kLimitReached);
}

// A snapshot may lack the rows of a transaction whose locks this one has waited for.
bool Outbox::IsBehind(const KeyTable::Rider& look_up) {
  if (look_up.value != "maybe") return look_up.value == "yes";
  // On another thread, since behind a pooler the waiting transactions may hold every connection.
  // Closing the table waits for it.
  std::packaged_task<bool()> ask([table = table_, look_up] {
    bool is_behind = true;
    const auto read = [&](Database& own) -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(const SqlResult found,
                              own.Execute("SELECT " + look_up.sql, look_up.parameters));
      is_behind = found.rows.at(0).at(0) == "yes";
      return absl::OkStatus();
    };
    return !table->Read(read).ok() || is_behind;
  });
  std::future<bool> answer = ask.get_future();
  std::thread(std::move(ask)).detach();
  return answer.wait_for(prepare_timeout_) != std::future_status::ready || answer.get();
}

absl::StatusOr<Outbox::Route> Outbox::PrepareWithoutOutbox(const v1::PrepareRequest& transaction,
                                                           std::size_t bytes) {
  absl::Status prepared =
      producer_.PrepareGuarded(transaction, bytes, producer_.session().request_timeout()).get();
  if (prepared.ok()) return Route::kBroker;
  if (!IsOutcomeUnknown(prepared)) return prepared;
  // Whether the halves arrived makes no difference, since the database will not commit.
  return Failure(ErrorKind::kUnavailable,
                 "the broker did not confirm the messages in time; it is safe to try again");
}

absl::Status Outbox::PrepareInTime(const v1::PrepareRequest& transaction, std::size_t bytes) {
  absl::Status prepared = producer_.PrepareGuarded(transaction, bytes, prepare_timeout_).get();
  // A refusal comes at once, so the next transaction may as well ask.
  if (IsBrokerAway(prepared) && KindOf(prepared) != ErrorKind::kStorageFull) is_away_ = true;
  return prepared;
}

absl::StatusOr<Outbox::Route> Outbox::Write(Database& db, const v1::PrepareRequest& transaction,
                                            bool is_outage) {
  std::uint64_t bytes = 0;
  for (const v1::Message& message : transaction.messages()) bytes += message.ByteSizeLong();
  {
    const std::lock_guard lock(mutex_);
    // What is stuck for good must leave room for an outage.
    const std::uint64_t share = !is_outage && backlog_.refused > 0 ? 2 : 1;
    if (backlog_.messages + transaction.messages_size() > max_messages_ / share ||
        backlog_.bytes + bytes > max_bytes_ / share) {
      return Failure(ErrorKind::kOutboxFull,
                     absl::StrCat("the outbox ", table_->outbox().name(), " is full, with ",
                                  backlog_.messages, " messages of ", backlog_.bytes, " bytes; ",
                                  share == 2 ? "see its column `refusal`" : "bring the broker back",
                                  ", or raise max_outbox_messages and max_outbox_bytes"));
    }
    backlog_.messages += transaction.messages_size();
    backlog_.bytes += bytes;
  }
  ESCROW_RETURN_IF_ERROR(table_->outbox().Insert(db, producer_.group(), transaction));
  return Route::kOutbox;
}

absl::StatusOr<OutboxTable::Count> Outbox::Count() {
  ESCROW_ASSIGN_OR_RETURN(const OutboxTable::Count count, table_->CountOutbox());
  const std::lock_guard lock(mutex_);
  backlog_ = count.backlog;
  return count;
}

void Outbox::Subtract(std::uint64_t messages, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  backlog_.messages -= std::min(backlog_.messages, messages);
  backlog_.bytes -= std::min(backlog_.bytes, bytes);
}

void Outbox::Warn(const std::string& text) const {
  const auto warn = [&] {
    if (on_warning_) {
      on_warning_(text);
    } else {
      std::string line = "escrow: " + text;
      std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
      std::cerr << line + "\n";
    }
    return absl::OkStatus();
  };
  CallWork(warn).IgnoreError();
}

}  // namespace escrow::sdk
