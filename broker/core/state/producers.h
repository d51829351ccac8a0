// The producer ids that the broker has issued.
#pragma once

#include <map>
#include <string>

#include "broker/core/base/ids.h"
#include "broker/core/base/time.h"
#include "broker/core/state/sequence_set.h"

namespace escrow::core {

struct Producer {
  // Empty for the broker's own producer, which numbers the requests that come without an id, and
  // for one that is known only from an outbox.
  std::string group;
  std::string transactional_id;
  bool fenced = false;
  SequenceSet used;
  // Its last XA call that succeeded: the sequence number, and see records::Branched.
  std::uint64_t last_xa_call = 0;
  std::uint64_t last_xa_call_hash = 0;
  std::size_t undecided = 0;
};

using Producers = std::map<ProducerId, Producer>;

}  // namespace escrow::core
