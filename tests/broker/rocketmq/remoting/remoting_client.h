// RocketMQ's Remoting protocol without a client library, and without the broker's codec.
#pragma once

#include <openssl/ssl.h>

#include <deque>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tests/broker/access/fixture.h"

namespace escrow::testing {

using TextMap = std::map<std::string, std::string>;

struct Packet {
  int code = 0;
  TextMap fields;
  std::string body;
  bool is_one_way = false;
  std::string remark;
  int opaque = 0;
  bool is_reply = false;
  bool is_binary = false;
};

struct PulledRecord {
  std::string topic;
  std::string body;
  TextMap properties;
  std::int64_t flag = 0;
  std::int64_t offset = 0;
  std::int64_t handle = 0;
  std::int64_t system_flags = 0;
  std::int64_t retries = 0;
};

std::string BigEndian(std::uint64_t value, int bytes);
std::string FrameOf(const std::string& header, const std::string& body = "",
                    bool is_binary = false);
std::string PropertyText(const TextMap& properties);
std::vector<PulledRecord> RecordsOf(const Packet& packet);

// As producer group "writers" or consumer group "billing", on queue 0 of "orders". `fields` are
// added, or replace others.
Packet SendOf(const std::string& id, const std::string& body = "abc", TextMap properties = {},
              TextMap fields = {});
Packet HalfOf(const std::string& id, TextMap properties = {});
// For a half's reply, or for a check.
Packet DecisionOn(const Packet& half, bool commits);
Packet PullOf(std::int64_t offset, TextMap fields = {});
Packet OffsetQuery();
Packet RouteOf(const std::string& topic);
Packet HeartbeatOf(const std::string& client_id, const std::string& model = "CLUSTERING");

struct RemotingOptions {
  std::string access_key;
  // Empty for the key's own.
  std::string secret;
  bool is_binary = false;
  bool uses_tls = false;
  // The path of NAME.pem and NAME.key, without the ending.
  std::string certificate;
  int version = 409;
};

class RemotingClient {
 public:
  explicit RemotingClient(const std::string& address, RemotingOptions options = {});

  // Numbers and signs it.
  std::string Encode(Packet request);
  // False if the broker has closed the connection.
  bool Write(std::string_view bytes);
  // Gives its number.
  int Post(const Packet& request);
  // The code is -1 if the connection ends first.
  Packet ReplyTo(int opaque);
  Packet Call(const Packet& request) { return ReplyTo(Post(request)); }
  // Expects the code 0.
  Packet Do(const Packet& request);
  // The broker's next request with this code.
  Packet Await(int code);
  // Reads until the broker closes the connection, or patience runs out.
  bool IsClosed();

  // What queue 0 of the topic holds, for a consumer that leaves no trace.
  std::vector<std::string> Bodies(const std::string& topic = "orders");
  std::vector<std::string> Members();
  const Descriptor& socket() const { return socket_; }

 private:
  std::optional<std::string> Read(std::size_t size);
  std::optional<Packet> ReadPacket();
  Packet Find(const std::function<bool(const Packet&)>& is_wanted);

  const RemotingOptions options_;
  Descriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  int requests_ = 0;
  bool has_timed_out_ = false;
  std::deque<Packet> unclaimed_;
};

MATCHER_P2(HasCode, code, text, "") {
  return arg.code == code && arg.remark.find(text) != std::string::npos;
}

inline void PrintTo(const Packet& packet, std::ostream* out) {
  *out << "code " << packet.code << ": " << packet.remark;
}

// Runs a command of the native protocol.
inline v1::Reply Native(const std::string& address, const std::string& command) {
  v1::Reply reply = Stream(ChannelTo(address), {}).Ask(command);
  EXPECT_THAT(reply, IsServed()) << command.substr(0, 200);
  return reply;
}

class Remoting : public ::testing::Test {
 protected:
  v1::Reply Native(const std::string& command) const {
    return testing::Native(broker.address(), command);
  }
  v1::TransactionState StateOf(const Packet& half) const {
    return Native("get_transaction { id: '" + half.fields.at("transactionId") + "' }")
        .get_transaction()
        .transaction()
        .state();
  }

  BrokerProcess broker;
  RemotingClient client{broker.address()};
};

}  // namespace escrow::testing
