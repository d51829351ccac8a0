// The only calls that the page can make, each in Protobuf's JSON form.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "tools/escrowctl/client.h"
#include "tools/escrowctl/console/http_server.h"

namespace escrow::ctl {

// Safe to use from several threads.
class BrokerCalls {
 public:
  BrokerCalls(Client client, bool read_only);

  HttpReply Answer(const std::string& name, const std::string& json);

 private:
  Client Borrow();
  void GiveBack(Client client);

  const Client prototype_;
  const bool read_only_;
  const std::string operator_name_;

  // A client serves one thread at a time.
  std::mutex idle_mutex_;
  std::vector<Client> idle_;
};

}  // namespace escrow::ctl
