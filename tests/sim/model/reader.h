// What one consumer group has been given of one topic.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/model/claims.h"
#include "tests/sim/model/work.h"

namespace escrow::sim {

// The name of a work, and the rank of a message in it.
using Part = std::pair<std::string, std::uint32_t>;

// The attempts that a group makes at a message. Only a seek or a redrive begins another round, and
// the receipts of one round differ only in their last field.
struct Round {
  Part part;
  std::uint64_t offset = 0;
  std::string tag;
  std::string ordering_key;
  // The first field of its receipts, which a seek changes.
  std::string generation;
  bool is_redriven = false;
  // 0 for a redriven message too.
  std::int64_t expires_at_ms = 0;
  // When the pull of its first delivery was executed.
  Stamp asked = 0;

  std::set<std::uint32_t> attempts;
  // Of its highest attempt: when that was delivered, and with which other rounds.
  Stamp last_delivered = 0;
  std::vector<const Round*> last_batch;
  // The highest attempt that an ack has named, and when an ack was first confirmed.
  std::uint32_t acked_attempt = 0;
  Stamp acked = kNotYet;
  bool was_nacked = false;
  // The attempts that a nack has called untried.
  std::set<std::uint32_t> untried;
  // The next of its key has gone out without its ack.
  bool must_have_died = false;
  // It has gone out behind an earlier one of its key, which that consumer held.
  bool has_followed = false;
  // The transactions that have staged its ack, and of which attempt.
  std::vector<std::pair<const Work*, std::uint32_t>> holders;

  bool MayBeAcked() const;
  bool MayAwaitACheck() const;
};

struct Letter {
  Part part;
  Stamp seen = kNotYet;
  Stamp redrive_asked = kNotYet;
  bool may_be_discarded = false;
};

struct Reader {
  Claims claims;
  // By their receipts less the last field.
  std::map<std::string, Round> rounds;
  std::map<Part, std::vector<const Round*>> rounds_of;
  // Seeks and deletions, each of which may bring every message back.
  std::size_t moves = 0;
  bool may_have_been_deleted = false;
  // Of each message, by their offsets on the dead-letter topic.
  std::map<Part, std::map<std::uint64_t, Letter>> letters;
};

}  // namespace escrow::sim
