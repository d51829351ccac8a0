#pragma once

#include <string>

#include "absl/status/status.h"
#include "escrow/message.h"

namespace escrow {

// What a unit of work sends through: all of it takes effect, or none. For one thread at a time.
class Transaction {
 public:
  virtual ~Transaction() = default;

  virtual const std::string& id() const = 0;

  // No consumer sees the message before the commit. An error fails the whole transaction.
  virtual absl::Status Send(Message message) = 0;
};

}  // namespace escrow
