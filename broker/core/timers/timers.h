// What is due when. None of it is durable: applying a record sets the timers that the record calls
// for, so a restart sets them anew, and the rules may move them without writing anything.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/core/timers/attachment_timers.h"
#include "broker/core/timers/delivery_timers.h"
#include "broker/core/timers/transaction_timers.h"

namespace escrow::core {

struct ProducerActivity {
  Deadline last_active;
  Deadline disconnected_at;
};

struct Timers {
  TransactionTimers transactions;
  DeliveryTimers delivery;
  AttachmentTimers attachments;
  // By name, when those that are rollback-only are dropped unasked.
  DeadlineQueue<std::string> branches;
  absl::flat_hash_map<ProducerId, ProducerActivity> producers;
};

}  // namespace escrow::core
