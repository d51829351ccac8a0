// The only calls that the page can make, each in Protobuf's JSON form.
#pragma once

#include <mutex>
#include <string>

#include "tools/escrowctl/client/client.h"
#include "tools/escrowctl/console/http_server.h"

namespace escrow::ctl {

// Safe to use from several threads.
class BrokerCalls {
 public:
  BrokerCalls(Client client, bool read_only);

  HttpReply Answer(const std::string& name, const std::string& json);

 private:
  Client Latest();
  void SetLatest(Client client);

  const bool read_only_;
  const std::string operator_name_;

  // A client serves one thread at a time, so each call takes a copy. The copies share a connection,
  // and the call that finds it lost makes the later ones choose a node anew.
  std::mutex latest_mutex_;
  Client latest_;
};

}  // namespace escrow::ctl
