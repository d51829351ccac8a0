// Who is calling, and what its names mean to the core.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "broker/api/auth/keyring.h"

namespace escrow::api::rocketmq {

// A topic or a consumer group, as a client names it.
struct Resource {
  // "<namespace>.<name>".
  std::string NativeName() const;

  std::string name_space;
  std::string name;
};

// On a broker without access keys, the key only tells services apart.
struct Caller {
  // For operators, as the author of decisions.
  std::string DisplayName() const;
  // Clients of different services can have the same id.
  std::string Identity() const { return absl::StrCat(client_id, "\n", access_key); }
  // The same for the core; see v1::RegisterRequest::client.
  std::uint64_t IdentityHash() const;

  // "rmq|<service>|<scope>": a checker knows the halves of one service, and only those in one
  // scope, such as a topic's native name. The service is the verified key's `rocketmq_name`, or
  // else the access key as it was given.
  std::string ProducerGroup(const std::string& scope) const;

  std::string client_id;
  std::string access_key;
  KeyRef verified_key;
};

}  // namespace escrow::api::rocketmq
