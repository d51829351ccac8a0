// The producers' own databases: the truth that a transaction's outcome has to match.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "escrow/v1/producer.pb.h"

namespace escrow::sim {

struct Databases {
  // By transaction id. UNSPECIFIED while the database transaction is open.
  std::map<std::string, v1::Outcome> rows;
  // The same ids, oldest first.
  std::vector<std::string> ids;
  // By transaction id: the database of its sender.
  std::map<std::string, std::string> homes;
  // The producer groups whose checkers cannot reach their database.
  std::set<std::string> unreachable;
  // The prepares that wait in the guards' outboxes, oldest first.
  std::vector<v1::PrepareRequest> outbox;
  // The ids of those that a drainer has marked as rolled back.
  std::set<std::string> marked;
};

}  // namespace escrow::sim
