#include "producer-sdk/src/guard/guard_core.h"

#include <future>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "producer-sdk/src/guard/decided_ids.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/sql/sql_transaction.h"
#include "sdk-common/src/validate.h"
#include "sdk-common/src/wire.h"

namespace escrow::sdk {
namespace {

// Keeps the messages until the work is over. By then it holds all its row locks, so transactions
// that touch the same row reach the broker in the database's order.
class GatheredSends final : public Transaction {
 public:
  GatheredSends(const ProducerCore& producer, const std::string& id, const std::string& database_id)
      : producer_(producer) {
    request_.set_id(id);
    request_.set_guard(database_id);
  }

  const std::string& id() const override { return request_.id(); }

  absl::Status Send(Message message) override {
    if (status_.ok()) status_ = Add(std::move(message));
    return status_;
  }

  const absl::Status& status() const { return status_; }
  const v1::PrepareRequest& request() const { return request_; }
  std::size_t bytes() const { return bytes_; }

 private:
  absl::Status Add(Message message) {
    producer_.AddTraceContext({&message, 1});
    ESCROW_ASSIGN_OR_RETURN(const std::size_t bytes, ValidateMessages({&message, 1}));
    bytes_ += bytes;
    ESCROW_RETURN_IF_ERROR(ValidateBatchSize(request_.messages_size() + 1, bytes_));
    MoveToWire(std::move(message), *request_.add_messages());
    return absl::OkStatus();
  }

  const ProducerCore& producer_;
  v1::PrepareRequest request_;
  std::size_t bytes_ = 0;
  absl::Status status_;
};

}  // namespace

GuardCore::GuardCore(std::shared_ptr<ProducerCore> producer, const GuardOptions& options)
    : producer_(std::move(producer)),
      table_(std::make_shared<GuardTable>(options)),
      release_wait_(options.release_wait),
      auto_prune_(options.auto_prune),
      outbox_(*producer_, table_, options) {}

GuardCore::~GuardCore() {
  if (attached_) producer_->RemoveGuard(table_->database_id());
  drainer_.reset();
  pruner_.reset();
  table_->Close();
}

absl::Status GuardCore::Attach(bool create_table) {
  ESCROW_RETURN_IF_ERROR(table_->Open(create_table));
  ESCROW_RETURN_IF_ERROR(outbox_.Open(create_table));
  // In SQLite another thread would take the one lock, and could fail the application's statements.
  if (auto_prune_ && table_->dialect() != Dialect::kSqlite) {
    pruner_.emplace([this] { return PruneNextPage(); });
  }
  const auto answer = [table = table_](const Check& check) { return table->Answer(check); };
  ESCROW_RETURN_IF_ERROR(producer_->AddGuard(table_->database_id(), answer));
  attached_ = true;
  drainer_.emplace(*producer_, *table_, outbox_);
  return absl::OkStatus();
}

Outcome GuardCore::RunOnce(Database& db, Isolation isolation, const Guard::Work& work) {
  Joined transaction = NewTransaction();
  bool work_failed = false;
  const auto watched = [&](Transaction& sends) {
    absl::Status status = CallWork([&] { return work(sends); });
    work_failed = !status.ok();
    return status;
  };
  GuardTable::Mark mark;
  const auto begin = [&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(mark, GuardTable::Begin(db, isolation));
    return absl::OkStatus();
  };
  Outcome outcome = TransactOnce(db, begin, [&] { return Stage(db, mark, watched, transaction); });
  // MySQL and SQLite end a transaction on some errors, which looks like a COMMIT by the work.
  if (work_failed && db.dialect() != Dialect::kPostgres &&
      table_->WasCommitted(db, transaction.id_)) {
    outcome = {.kind = Outcome::Kind::kUnknown, .status = EndedByWork()};
  }
  if (outcome.kind == Outcome::Kind::kUnknown && !IsEndedByWork(outcome.status)) {
    outcome = AskDatabase(transaction, "COMMIT was not confirmed, and ");
  }
  return TellBroker(transaction, std::move(outcome));
}

absl::StatusOr<Joined> GuardCore::Join(Database& db, const Guard::Work& work) {
  if (!db.InTransaction()) {
    return Failure(ErrorKind::kInvalidArgument,
                   "the connection is in no transaction; begin one, or use Guard::Run");
  }
  Joined transaction = NewTransaction();
  absl::Status staged = CallWork([&] { return Stage(db, GuardTable::Mark(), work, transaction); });
  if (!transaction.prepared_ && !transaction.in_outbox_) Abandon(transaction.id_);
  if (!staged.ok()) return staged;
  return transaction;
}

Outcome GuardCore::Settle(const Joined& joined) {
  if (joined.database_id_ != table_->database_id()) {
    return {.kind = Outcome::Kind::kUnknown,
            .status = OutcomeUnknown("it was joined on another database; settle it with its guard"),
            .id = joined.id_};
  }
  return TellBroker(joined, AskDatabase(joined, ""));
}

absl::StatusOr<std::uint64_t> GuardCore::Prune() {
  ESCROW_RETURN_IF_ERROR(RefuseOnIoThread());
  // The producer's `request_timeout` ends the wait sooner.
  return table_->Prune([this](const GuardTable::Ids& ids) {
    return FindDecidedIds(*producer_, ids, std::chrono::days(1));
  });
}

absl::StatusOr<OutboxBacklog> GuardCore::Backlog() {
  if (!table_->has_outbox()) return OutboxBacklog();
  ESCROW_ASSIGN_OR_RETURN(const OutboxTable::Count count, outbox_.Count());
  return count.backlog;
}

// The first transaction has a turn, so that short-lived processes prune too.
void GuardCore::PruneInTurn() {
  if (!auto_prune_ || transactions_++ % kKeysPerPruningStep != 0) return;
  if (pruner_) {
    pruner_->Request();
  } else {
    PruneNextPage();
  }
}

// After an error, the page's ids stay until the next round.
std::uint64_t GuardCore::PruneNextPage() {
  const auto find_decided = [this](const GuardTable::Ids& ids) {
    return FindDecidedIds(*producer_, ids, std::chrono::seconds(2));
  };
  return table_->PruneNextPage(find_decided).value_or(0);
}

Joined GuardCore::NewTransaction() {
  Joined transaction;
  transaction.id_ = producer_->NextId();
  transaction.database_id_ = table_->database_id();
  transaction.began_at_ = std::chrono::system_clock::now();
  return transaction;
}

absl::Status GuardCore::Stage(Database& db, const GuardTable::Mark& mark, const Guard::Work& work,
                              Joined& transaction) {
  GatheredSends sends(*producer_, transaction.id_, transaction.database_id_);
  ESCROW_RETURN_IF_ERROR(table_->Enter(db, mark, sends.id()));
  ESCROW_RETURN_IF_ERROR(work(sends));
  ESCROW_RETURN_IF_ERROR(sends.status());
  ESCROW_ASSIGN_OR_RETURN(const Outbox::Route route,
                          outbox_.HandOver(db, mark, sends.request(), sends.bytes()));
  transaction.prepared_ = route == Outbox::Route::kBroker;
  transaction.in_outbox_ = route == Outbox::Route::kOutbox;
  return absl::OkStatus();
}

Outcome GuardCore::AskDatabase(const Joined& transaction, absl::string_view occasion) {
  const Verdict verdict = table_->Judge(transaction.id_, transaction.began_at_);
  if (verdict.kind == Verdict::Kind::kCommit) return {.kind = Outcome::Kind::kCommitted};
  if (verdict.kind == Verdict::Kind::kRollback) {
    return NotDone(absl::CancelledError(absl::StrCat(occasion, "the database has rolled back")));
  }
  return {
      .kind = Outcome::Kind::kUnknown,
      .status = OutcomeUnknown(absl::StrCat(
          occasion, verdict.detail, ". The check-back will settle transaction ", transaction.id_))};
}

Outcome GuardCore::TellBroker(const Joined& transaction, Outcome outcome) {
  outcome.id = transaction.id_;
  if (transaction.in_outbox_ && outcome.kind != Outcome::Kind::kNotDone) {
    outcome.in_outbox = true;
    outcome.release = Failure(ErrorKind::kUnavailable,
                              "the messages wait in the outbox, and need no further call");
    drainer_->Wake();
  } else if (!transaction.prepared_ || outcome.kind == Outcome::Kind::kNotDone) {
    Abandon(transaction.id_);
  } else if (outcome.committed()) {
    absl::StatusOr<Decided> released = Release(transaction.id_);
    outcome.release = released.status();
    if (released.ok()) outcome.placements = std::move(released->placements);
  }
  if (outcome.committed() && !outcome.in_outbox) PruneInTurn();
  return outcome;
}

absl::StatusOr<Decided> GuardCore::Release(const std::string& id) {
  std::promise<absl::StatusOr<Decided>> promise;
  std::future<absl::StatusOr<Decided>> reply = promise.get_future();
  ESCROW_RETURN_IF_ERROR(producer_->Decide(
      id, /*commit=*/true, [promise = std::move(promise)](absl::StatusOr<Decided> decided) mutable {
        promise.set_value(std::move(decided));
      }));
  if (reply.wait_for(release_wait_) == std::future_status::ready) return reply.get();
  return OutcomeUnknown("the broker has yet to confirm the release, which needs no further call");
}

// Also for an id that was never sent: the broker keeps track of only so many gaps in a sequence,
// and would then refuse the ids of slow transactions. If this is lost, the check-back makes it
// good.
void GuardCore::Abandon(const std::string& id) { producer_->DecideUnawaited(id, /*commit=*/false); }

}  // namespace escrow::sdk
