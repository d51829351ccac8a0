// The suite's end of the adapter's protocol. Whatever waits here throws if it waits in vain.
#pragma once

#include <deque>
#include <fstream>
#include <map>
#include <optional>
#include <ostream>
#include <set>
#include <string>

#include "clients/conformance/suite/messages.h"
#include "escrow/database.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::conformance {

class Adapter;

struct Reply {
  std::string outcome() const { return fields.value("outcome", ""); }
  std::string error() const { return fields.value("error", ""); }
  std::string id() const { return fields.value("id", ""); }
  bool repeated() const { return fields.value("repeated", false); }
  bool ok() const { return outcome() == "ok"; }
  // Ends the case unless it is OK.
  Reply OrThrow() const;

  Json fields;
};

std::ostream& operator<<(std::ostream& stream, const Reply& reply);

// A step or a handler that waits for the suite.
struct Hold {
  void Resume(const std::string& then = "ack", std::int64_t delay_ms = 0,
              const std::string& reason = "out of stock") const;
  v1::Message message() const { return MessageOf(event.at("message")); }

  Adapter* adapter;
  Json event;
};

// A command that has been given.
class Call {
 public:
  Call(Adapter& adapter, int ref) : adapter_(&adapter), ref_(ref) {}

  bool answered() const;
  Reply Wait() const;
  std::optional<Hold> TryNextHold() const;
  Hold NextHold() const;

 private:
  Adapter* adapter_;
  int ref_;
};

// For one thread.
class Adapter {
 public:
  explicit Adapter(std::string command) : command_(std::move(command)) {}

  bool started() const { return process_.has_value(); }
  void Start();
  // By SIGKILL.
  void Kill();
  // Ends its input, and waits for it to exit.
  void Stop();
  // Ends all holds, closes all clients, and waits for every reply.
  void Reset();

  bool Supports(Dialect dialect) const;
  Call Begin(Json command);
  Reply Run(Json command) { return Begin(std::move(command)).Wait(); }

  // Its standard error since the last `Reset`, also from before a kill.
  std::string log() const;

 private:
  friend class Call;

  struct Exchange {
    std::string op;
    std::string client;
    std::optional<Reply> reply;
    std::deque<Json> events;
  };

  // Takes in the lines that it has written.
  void Read();
  void Take(const std::string& line);

  const std::string command_;
  const testing::TempDir dir_;
  // Nobody listens there. It is the adapter's HTTP proxy, which a client has to ignore.
  const testing::ReservedPort no_proxy_;
  std::optional<testing::Process> process_;
  testing::Descriptor input_;
  // A file, so that the adapter never waits for the suite to read.
  std::ifstream output_;
  std::string partial_line_;

  std::optional<Texts> databases_;
  int last_ref_ = 0;
  std::map<int, Exchange> exchanges_;
  std::set<std::string> open_clients_;
  std::set<Json> open_tokens_;
  std::string earlier_log_;
  std::size_t log_begin_ = 0;
};

}  // namespace escrow::conformance
