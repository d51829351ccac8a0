#include "tools/bench/compare/orders/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {
namespace {

constexpr int kRelayBatch = 1000;
constexpr std::size_t kMostUnconfirmed = 4000;
constexpr std::chrono::milliseconds kDeleteInterval(10);

bool IsReadable(int socket, std::chrono::milliseconds wait) {
  pollfd entry{.fd = socket, .events = POLLIN};
  return ::poll(&entry, 1, static_cast<int>(wait.count())) > 0;
}

// While it is corked, a socket sends only full packets.
void Cork(int socket, bool corked) {
  const int value = corked ? 1 : 0;
  ::setsockopt(socket, IPPROTO_TCP, TCP_CORK, &value, sizeof value);
}

}  // namespace

absl::StatusOr<OutboxRelay> OutboxRelay::Open(const std::string& connection_string,
                                              int rabbitmq_port, RelayWait wait) {
  ESCROW_ASSIGN_OR_RETURN(SqlLink db, SqlLink::Open(connection_string));
  // A delete that a power cut undoes only repeats a message. The other settings hold it to one
  // plan, by the index, whatever the statistics of a table that is mostly dead rows may say.
  ESCROW_RETURN_IF_ERROR(
      db.Script("SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan; "
                "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"));
  const std::string read = absl::StrCat(
      "SELECT id, body FROM outbox WHERE id NOT IN (SELECT unnest(string_to_array($1, "
      "',')::bigint[])) "
      "ORDER BY id LIMIT ",
      kRelayBatch);
  ESCROW_RETURN_IF_ERROR(db.Prepare("read", read.c_str()));
  ESCROW_RETURN_IF_ERROR(db.Prepare(
      "delete", "DELETE FROM outbox WHERE id = ANY (string_to_array($1, ',')::bigint[])"));
  if (wait.listens) ESCROW_RETURN_IF_ERROR(db.Script("LISTEN outbox"));
  ESCROW_ASSIGN_OR_RETURN(AmqpLink rabbitmq, AmqpLink::Open(rabbitmq_port));
  ESCROW_RETURN_IF_ERROR(rabbitmq.SelectConfirms());
  return OutboxRelay(std::move(db), std::move(rabbitmq), wait);
}

absl::Status OutboxRelay::Serve(const std::stop_token& stop) {
  Clock::time_point delete_at = Clock::now();
  while (!stop.stop_requested()) {
    if (unconfirmed_.size() >= kMostUnconfirmed) {
      ESCROW_RETURN_IF_ERROR(TakeConfirms(kDeleteInterval));
      continue;
    }
    const Clock::time_point read_at = Clock::now();
    ESCROW_ASSIGN_OR_RETURN(const int found, PublishBatch());
    if (read_at >= delete_at) {
      ESCROW_RETURN_IF_ERROR(TakeConfirms({}));
      ESCROW_RETURN_IF_ERROR(DeleteConfirmed());
      delete_at = read_at + kDeleteInterval;
    }
    if (found == kRelayBatch) continue;
    if (wait_.listens) {
      ESCROW_RETURN_IF_ERROR(AwaitNotification());
    } else {
      std::this_thread::sleep_until(read_at + wait_.interval);
    }
  }
  return absl::OkStatus();
}

// Ids are not committed in their order, so the highest that it has read is no place to go on from.
absl::StatusOr<int> OutboxRelay::PublishBatch() {
  std::string published = absl::StrJoin(confirmed_, ",");
  for (const auto& [tag, id] : unconfirmed_)
    absl::StrAppend(&published, published.empty() ? "" : ",", id);
  ESCROW_ASSIGN_OR_RETURN(const SqlRows rows, db_.Execute("read", {published}));
  if (rows.size() > 1) Cork(rabbitmq_.socket(), true);
  for (int row = 0; row < rows.size(); ++row) {
    ESCROW_RETURN_IF_ERROR(rabbitmq_.Publish(1, rows.Bytes(row, 1)));
    unconfirmed_[++last_tag_] = rows.Bigint(row, 0);
  }
  if (rows.size() > 1) Cork(rabbitmq_.socket(), false);
  return rows.size();
}

absl::Status OutboxRelay::TakeConfirms(std::chrono::milliseconds wait) {
  while (rabbitmq_.HasUnread() || IsReadable(rabbitmq_.socket(), std::exchange(wait, {}))) {
    ESCROW_ASSIGN_OR_RETURN(const auto confirm, rabbitmq_.NextEvent(std::chrono::milliseconds(1)));
    if (!confirm) break;
    const auto from =
        confirm->multiple ? unconfirmed_.begin() : unconfirmed_.lower_bound(confirm->delivery_tag);
    const auto to = unconfirmed_.upper_bound(confirm->delivery_tag);
    for (auto each = from; each != to; ++each) confirmed_.push_back(each->second);
    unconfirmed_.erase(from, to);
  }
  return absl::OkStatus();
}

absl::Status OutboxRelay::DeleteConfirmed() {
  if (confirmed_.empty()) return absl::OkStatus();
  return db_.Execute("delete", {absl::StrJoin(std::exchange(confirmed_, {}), ",")}).status();
}

// It gives up in time for the next delete.
absl::Status OutboxRelay::AwaitNotification() {
  const auto take_all = [this] {
    bool any = false;
    for (; PGnotify* notification = PQnotifies(db_.get()); any = true) PQfreemem(notification);
    return any;
  };
  if (take_all() || !IsReadable(PQsocket(db_.get()), kDeleteInterval)) return absl::OkStatus();
  if (PQconsumeInput(db_.get()) == 0) return absl::UnavailableError(PQerrorMessage(db_.get()));
  take_all();
  return absl::OkStatus();
}

}  // namespace escrow::bench
