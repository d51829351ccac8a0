// As much of the broker's state as tells what the log still owes.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "tools/escrowctl/offline/records.h"

namespace escrow::ctl {

struct LiveState {
  struct Topic {
    std::uint64_t first_offset = 0;
    std::uint64_t gapless_from = 0;
    std::uint64_t next_offset = 0;
  };
  struct Subscription {
    std::string group;
    std::uint32_t topic = 0;
    std::uint64_t next_offset = 0;
    std::set<std::uint64_t> unacked;
  };

  std::map<std::uint32_t, Topic> topics;
  std::map<std::uint64_t, Subscription> subscriptions;
  std::map<std::string, bool> lets_expire;
  // By the text of their ids.
  std::map<std::string, records::Staged> undecided;

  // Takes the records in order, from the log's very first or from a checkpoint's head.
  void Apply(const records::Record& record);
};

}  // namespace escrow::ctl
