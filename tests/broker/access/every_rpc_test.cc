// Every command and RPC of both protocols, without, with wrong and with insufficient credentials.
// They are taken from the descriptors, so a new one fails here until it has a case.
#include <google/protobuf/descriptor.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "apache/rocketmq/v2/messaging.pb.h"
#include "tests/broker/access/fixture.h"

namespace escrow::testing {
namespace {

namespace pb = google::protobuf;
namespace mq = apache::rocketmq::v2;

// Who is let in besides "root", which may do everything.
enum class Tier : std::uint8_t {
  kAnyKey,
  // The service whose names they are.
  kShop,
  // "probe", "console", and "depot" with its own rows only.
  kListing,
  kShopOrProbe,
  kProbe,
  // "console", and "depot" with its own rows only.
  kSearch,
  kShopOrConsole,
  kConsole,
  kRoot,
};

bool Admits(Tier tier, const std::string& key) {
  static const std::map<Tier, std::set<std::string>> kAdmitted = {
      {Tier::kShop, {"shop"}},
      {Tier::kListing, {"probe", "console", "depot"}},
      {Tier::kShopOrProbe, {"shop", "probe", "console"}},
      {Tier::kProbe, {"probe", "console"}},
      {Tier::kSearch, {"console", "depot"}},
      {Tier::kShopOrConsole, {"shop", "console"}},
      {Tier::kConsole, {"console"}},
      {Tier::kRoot, {}}};
  return key == "root" || tier == Tier::kAnyKey || kAdmitted.at(tier).contains(key);
}

// The key with every kind of right to other names is told that the shop's ids are not found.
bool Hides(const std::string& key, const std::string& refusal) {
  return key == "depot" && absl::StrContains(refusal, kHiddenFromKey);
}

struct Case {
  Tier tier;
  std::string request;
};

// By the name of the command's field.
const std::map<std::string, Case>& NativeCases() {
  static const std::map<std::string, Case> kCases = {
      {"register_producer", {Tier::kShop, "group: 'shop'"}},
      {"send", {Tier::kShop, "messages { topic: 'orders' }"}},
      {"prepare", {Tier::kShop, "group: 'shop' messages { topic: 'orders' }"}},
      {"decide", {Tier::kShop, "id: '$HALF' outcome: OUTCOME_COMMIT"}},
      {"answer", {Tier::kShop, "id: '$HALF' outcome: OUTCOME_COMMIT"}},
      {"pull", {Tier::kShop, "group: 'billing' topic: 'orders'"}},
      {"ack", {Tier::kShop, "receipts: '$RECEIPT'"}},
      {"nack", {Tier::kShop, "receipts: '$RECEIPT'"}},
      {"extend", {Tier::kShop, "receipts: '$RECEIPT'"}},
      {"read", {Tier::kShopOrConsole, "topic: 'orders'"}},
      {"attach", {Tier::kShop, "owner: 'o' group: 'billing' topic: 'orders'"}},
      {"detach", {Tier::kShop, "owner: 'o' group: 'billing' topic: 'orders'"}},
      {"cancel", {Tier::kAnyKey, ""}},
      {"recall", {Tier::kShop, "message_id: '$DELAYED'"}},
      {"find_undecided", {Tier::kShop, "ids: '$PRODUCER-1'"}},
      {"stage", {Tier::kShop, "id: '$PRODUCER-9' then: COMMIT"}},
      {"xa", {Tier::kShop, "verb: ROLLBACK xid { global_id: 'x' }"}},
      {"xa_work", {Tier::kShop, "id: '$PRODUCER-8' xid { global_id: 'x' }"}},
      {"pull_queue", {Tier::kShop, "group: 'billing' topic: 'orders'"}},
      {"queue_offsets", {Tier::kShop, "group: 'billing' topic: 'orders'"}},
      {"join_group", {Tier::kShop, "group: 'billing' client_id: 'c'"}},
      {"lock_queues", {Tier::kShop, "group: 'billing' topic: 'orders' client_id: 'c'"}},
      {"send_back", {Tier::kShop, "group: 'billing' copy { message { topic: 'orders' } }"}},
      {"get_queues", {Tier::kShopOrProbe, "group: 'billing' topic: 'orders'"}},
      {"list_transactions", {Tier::kListing, ""}},
      {"get_transaction", {Tier::kConsole, "id: '$HALF'"}},
      {"force_decision", {Tier::kRoot, "id: '$HALF' outcome: OUTCOME_ROLLBACK"}},
      {"check_now", {Tier::kRoot, "id: '$HALF'"}},
      {"list_topics", {Tier::kListing, "page_size: 1"}},
      {"get_topic", {Tier::kShopOrProbe, "name: 'orders'"}},
      {"create_topic", {Tier::kRoot, "name: 'refunds'"}},
      {"read_hidden_topic", {Tier::kConsole, "topic: 'RMQ_SYS_TRANS_HALF_TOPIC'"}},
      {"list_groups", {Tier::kListing, ""}},
      {"create_group", {Tier::kRoot, "group: 'audit' topic: 'orders'"}},
      {"configure_group", {Tier::kRoot, "group: 'billing' settings { max_attempts: 3 }"}},
      {"get_status", {Tier::kListing, "with_findings: true"}},
      {"set_pause", {Tier::kRoot, "checks: true"}},
      {"read_log", {Tier::kRoot, ""}},
      {"forget_filter", {Tier::kRoot, "group: 'billing' topic: 'orders' filter: 'red'"}},
      {"redrive", {Tier::kRoot, "group: 'billing' offsets: 0"}},
      {"list_branches", {Tier::kListing, ""}},
      {"get_branch", {Tier::kProbe, "name: '0:78:'"}},
      {"force_branch", {Tier::kRoot, "name: '0:78:' action: ROLLBACK"}},
      {"find_transactions", {Tier::kSearch, "key: '17'"}},
      {"trace", {Tier::kSearch, "key_or_id: '17'"}},
      {"count_transactions", {Tier::kListing, ""}},
      {"list_conflicts", {Tier::kListing, ""}},
      {"resend", {Tier::kRoot, "id: '$REFUSED'"}},
      {"dismiss_conflict", {Tier::kRoot, "id: '$REFUSED'"}},
      {"list_producer_groups", {Tier::kListing, ""}},
      {"configure_producer_group", {Tier::kRoot, "group: 'shop' settings { max_checks: 3 }"}},
      {"delete_topic", {Tier::kRoot, "name: 'orders'"}},
      {"seek_group", {Tier::kRoot, "group: 'billing' topic: 'orders'"}},
      {"delete_group", {Tier::kRoot, "group: 'billing'"}},
      {"list_audit", {Tier::kConsole, ""}},
      {"get_cluster", {Tier::kListing, ""}},
      {"init_cluster", {Tier::kRoot, ""}},
      {"transfer_leadership", {Tier::kRoot, ""}},
      {"remove_node", {Tier::kRoot, ""}},
  };
  return kCases;
}

const std::map<std::string, Case>& RocketMqCases() {
  const std::string orders = "topic { name: 'orders' } ";
  const std::string route = orders + "endpoints { addresses { host: 'localhost' port: 1 } } ";
  static const std::map<std::string, Case> kCases = {
      {"QueryRoute", {Tier::kShopOrProbe, route}},
      {"QueryAssignment", {Tier::kShopOrProbe, route + "group { name: 'billing' }"}},
      // These concern only the caller itself.
      {"Telemetry", {Tier::kAnyKey, "settings { publishing { topics { name: 'orders' } } }"}},
      {"Heartbeat", {Tier::kAnyKey, ""}},
      {"NotifyClientTermination", {Tier::kAnyKey, ""}},
      {"SyncLiteSubscription", {Tier::kAnyKey, ""}},
      {"SendMessage",
       {Tier::kShop,
        "messages { " + orders +
            "body: 'a' system_properties { message_id: 'm' message_type: TRANSACTION } }"}},
      {"EndTransaction", {Tier::kShop, orders + "transaction_id: '$HALF' resolution: COMMIT"}},
      {"RecallMessage", {Tier::kShop, "recall_handle: '$DELAYED:m'"}},
      {"ReceiveMessage",
       {Tier::kShop, "group { name: 'billing' } message_queue { " + orders +
                         "} auto_renew: true long_polling_timeout {}"}},
      {"AckMessage", {Tier::kShop, "entries { receipt_handle: '$RECEIPT' }"}},
      {"ChangeInvisibleDuration", {Tier::kShop, "receipt_handle: '$RECEIPT'"}},
      {"ForwardMessageToDeadLetterQueue", {Tier::kShop, "receipt_handle: '$RECEIPT'"}},
  };
  return kCases;
}

Headers RocketMqHeaders(const std::string& key, const std::string& secret,
                        const std::string& time = absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now(),
                                                                   absl::UTCTimeZone())) {
  return {{"x-mq-client-id", "raw"},
          {"x-mq-date-time", time},
          {"authorization", absl::StrCat("MQv2-HMAC-SHA1 Credential=", key,
                                         ", SignedHeaders=x-mq-date-time, Signature=",
                                         HexHmac(EVP_sha1(), secret, time))}};
}

struct Heard {
  grpc::Status status;
  // The first one.
  std::unique_ptr<pb::Message> response;
};

class EveryRpc : public AccessTest {
 protected:
  EveryRpc() {
    const std::string producer =
        shop_.Ask("register_producer { group: 'shop' }").register_producer().producer_id();
    const std::string xid = " xid { global_id: 'x' } ";
    const Words steps{"xa { verb: START timeout_ms: 3600000 id: '" + producer + "-2'" + xid + "}",
                      "xa_work { messages { topic: 'orders' } id: '" + producer + "-3'" + xid + "}",
                      "xa { verb: END flags: 0x04000000 id: '" + producer + "-4'" + xid + "}",
                      "xa { verb: PREPARE" + xid + "}", "send { messages { topic: 'orders' } }"};
    for (const std::string& step : steps) {
      const v1::Reply reply = shop_.Ask(step);
      EXPECT_TRUE(!reply.has_error() && reply.xa().code() == 0) << reply.ShortDebugString();
    }
    const std::string refused = PrepareAs("shop", "shop", "orders");
    Do("shop", "decide { id: '" + refused + "' outcome: OUTCOME_ROLLBACK }");
    Ask("shop", "decide { id: '" + refused + "' outcome: OUTCOME_COMMIT }");
    const std::int64_t tomorrow = absl::ToUnixMillis(absl::Now() + absl::Hours(24));
    names_ = {
        {"$PRODUCER", producer},
        {"$REFUSED", refused},
        {"$HALF", PrepareAs("shop", "rmq|shop|orders", "orders")},
        {"$RECEIPT", Do("shop", "pull { group: 'billing' topic: 'orders' lease_ms: 3600000 }")
                         .pull()
                         .deliveries()
                         .at(0)
                         .receipt()},
        {"$DELAYED", Do("shop", absl::StrCat("send { messages { topic: 'orders' deliver_at_ms: ",
                                             tomorrow, " } }"))
                         .send()
                         .id()}};
  }

  std::string Filled(const Case& given) const { return absl::StrReplaceAll(given.request, names_); }

  // On the wire, every kind of call is a stream both ways.
  Heard Call(const pb::MethodDescriptor& method, const Headers& headers,
             const std::string& text) const {
    pb::MessageFactory& factory = *pb::MessageFactory::generated_factory();
    const std::unique_ptr<pb::Message> request(factory.GetPrototype(method.input_type())->New());
    EXPECT_TRUE(pb::TextFormat::ParseFromString(text, request.get())) << text;
    const std::string path = absl::StrCat("/", method.service()->full_name(), "/", method.name());
    SignedContext context(headers);
    const std::unique_ptr<grpc::ClientReaderWriter<pb::MessageLite, pb::MessageLite>> stream(
        grpc::internal::ClientReaderWriterFactory<pb::MessageLite, pb::MessageLite>::Create(
            channel.get(), {path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
    stream->WriteLast(*request, {});
    Heard heard{.response = std::unique_ptr<pb::Message>(
                    factory.GetPrototype(method.output_type())->New())};
    const std::unique_ptr<pb::Message> later(heard.response->New());
    for (bool more = stream->Read(heard.response.get()); more;) more = stream->Read(later.get());
    heard.status = stream->Finish();
    return heard;
  }

  // Telemetry is refused by gRPC's status, since it must not stay open.
  mq::Status StatusOf(const pb::MethodDescriptor& method, const Headers& headers) const {
    const Heard heard = Call(method, headers, Filled(RocketMqCases().at(method.name())));
    if (method.name() == "Telemetry" && heard.status.error_code() == grpc::UNAUTHENTICATED)
      return FromText<mq::Status>(absl::StrCat("code: ", kUnauthorized));
    EXPECT_TRUE(heard.status.ok()) << heard.status.error_message();
    mq::StatusResponse response;
    EXPECT_TRUE(response.ParseFromString(heard.response->SerializeAsString()));
    return response.status();
  }

  int CodeOf(const pb::MethodDescriptor& method, const Headers& headers) const {
    return StatusOf(method, headers).code();
  }

  // Those that change things come last.
  static Words Keys() { return {"bare", "depot", "probe", "console", "shop", "root"}; }

  static std::vector<Headers> BadNativeHeaders() {
    return {{},
            NativeHeaders("root", SecretOf("shop")),
            NativeHeaders("nobody", SecretOf("root")),
            NativeHeaders("root", SecretOf("root"), absl::Now() - absl::Hours(1)),
            {{"authorization", "Escrow-HMAC-SHA256 root:1:"}},
            RocketMqHeaders("root", SecretOf("root"))};
  }

  std::uint64_t LogEnd() const {
    return Do("root", "get_status {}").get_status().storage().log_bytes();
  }

  static constexpr int kUnauthorized = 40100;
  static const pb::ServiceDescriptor& Messaging() {
    return *mq::Status::descriptor()->file()->service(0);
  }

 private:
  Stream shop_{channel, As("shop")};
  std::map<std::string, std::string> names_;
};

TEST_F(EveryRpc, CommandsOnAStream) {
  const pb::OneofDescriptor& commands = *v1::Command::descriptor()->FindOneofByName("request");
  const auto text_of = [&](int i) {
    return commands.field(i)->name() + " { " + Filled(NativeCases().at(commands.field(i)->name())) +
           " }";
  };
  for (int i = 0; i < commands.field_count(); ++i) {
    ASSERT_TRUE(NativeCases().contains(commands.field(i)->name()))
        << commands.field(i)->name() << " needs a case";
    for (const Headers& headers : BadNativeHeaders()) {
      EXPECT_THAT(Stream(channel, headers).Ask(text_of(i)),
                  IsRefusedAs(v1::Error::UNAUTHENTICATED, "access key"))
          << text_of(i);
    }
  }
  const std::uint64_t log_end = LogEnd();
  for (const std::string& key : Keys()) {
    if (key == "shop") {
      EXPECT_EQ(LogEnd(), log_end) << "a key that may change nothing here has";
    }
    for (int i = 0; i < commands.field_count(); ++i) {
      const v1::Reply reply = Ask(key, text_of(i));
      const bool admitted = Admits(NativeCases().at(commands.field(i)->name()).tier, key);
      EXPECT_EQ(reply.error().code() == v1::Error::PERMISSION_DENIED ||
                    Hides(key, reply.error().message()),
                !admitted)
          << key << ": " << text_of(i) << "\n"
          << reply.ShortDebugString();
      if (key == "depot" && admitted) {
        EXPECT_THAT(reply.ShortDebugString(),
                    Not(::testing::ContainsRegex("shop|orders|billing|[0-9a-f]{16}-")));
      }
    }
  }
  EXPECT_THAT(Ask("root", "request_id: 1"), IsDenied());
}

TEST_F(EveryRpc, UnaryCalls) {
  const pb::Descriptor& command = *v1::Command::descriptor();
  std::vector<std::pair<const pb::MethodDescriptor*, Case>> calls;
  for (const char* name : {"escrow.v1.Broker", "escrow.v1.Admin"}) {
    const pb::ServiceDescriptor& service = *command.file()->pool()->FindServiceByName(name);
    for (int m = 0; m < service.method_count(); ++m) {
      const std::size_t before = calls.size();
      for (int f = 0; f < command.field_count(); ++f) {
        if (command.field(f)->message_type() != service.method(m)->input_type()) continue;
        calls.emplace_back(service.method(m), NativeCases().at(command.field(f)->name()));
      }
      ASSERT_TRUE(calls.size() > before || service.method(m)->name() == "Session")
          << service.method(m)->name();
    }
  }
  for (const auto& [method, given] : calls) {
    for (const Headers& headers : BadNativeHeaders()) {
      EXPECT_EQ(Call(*method, headers, Filled(given)).status.error_code(), grpc::UNAUTHENTICATED)
          << method->name();
    }
  }
  for (const std::string& key : Keys()) {
    for (const auto& [method, given] : calls) {
      const grpc::Status status = Call(*method, As(key), Filled(given)).status;
      EXPECT_NE(status.error_code(), grpc::UNAUTHENTICATED);
      EXPECT_EQ(
          status.error_code() == grpc::PERMISSION_DENIED || Hides(key, status.error_message()),
          !Admits(given.tier, key))
          << key << ": " << method->name() << "\n"
          << status.error_message();
    }
  }
}

TEST_F(EveryRpc, RocketMqCalls) {
  const std::vector<Headers> bad = {
      {{"x-mq-client-id", "raw"}},
      RocketMqHeaders("root", SecretOf("shop")),
      RocketMqHeaders("nobody", SecretOf("root")),
      RocketMqHeaders("root", SecretOf("root"), "20200101T000000Z"),
      RocketMqHeaders("root", SecretOf("root"), "infinite-future"),
      {{"x-mq-client-id", "raw"}, {"authorization", "MQv2-HMAC-SHA1 Credential=root"}}};
  for (int i = 0; i < Messaging().method_count(); ++i) {
    const pb::MethodDescriptor& method = *Messaging().method(i);
    ASSERT_TRUE(RocketMqCases().contains(method.name())) << method.name() << " needs a case";
    for (const Headers& headers : bad)
      EXPECT_EQ(CodeOf(method, headers), kUnauthorized) << method.name();
  }
  for (const std::string& key : Keys()) {
    for (int i = 0; i < Messaging().method_count(); ++i) {
      const pb::MethodDescriptor& method = *Messaging().method(i);
      const mq::Status status = StatusOf(method, RocketMqHeaders(key, SecretOf(key)));
      const int code = status.code();
      EXPECT_NE(code, kUnauthorized);
      EXPECT_EQ(code == mq::FORBIDDEN || Hides(key, status.message()),
                !Admits(RocketMqCases().at(method.name()).tier, key))
          << key << ": " << method.name() << " gives " << code;
    }
  }
}

TEST_F(EveryRpc, EachRocketMqClientsWayOfSigningIsTaken) {
  const pb::MethodDescriptor& heartbeat = *Messaging().FindMethodByName("Heartbeat");
  const auto at = [](const char* format, int hours) {
    return RocketMqHeaders(
        "shop", SecretOf("shop"),
        absl::FormatTime(format, absl::Now() + absl::Hours(hours), absl::UTCTimeZone()));
  };
  EXPECT_EQ(CodeOf(heartbeat, RocketMqHeaders("shop//Rocketmq", SecretOf("shop"))), mq::OK) << "Go";
  EXPECT_EQ(CodeOf(heartbeat, at("%Y-%m-%dT%H:%M:%E9S+08:00", 8)), mq::OK) << "Rust";
  EXPECT_EQ(CodeOf(heartbeat, at("%Y%m%dT%H%M%SZ", 8)), kUnauthorized) << "Java, in plaintext";
  WriteKeys(UsualKeys() + KeyEntry("east", "max_clock_skew = '8h15m'"));
  Reload();
  const std::string local =
      absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now() + absl::Hours(8), absl::UTCTimeZone());
  EXPECT_EQ(CodeOf(heartbeat, RocketMqHeaders("east", SecretOf("east"), local)), mq::OK);
}

TEST_F(EveryRpc, OverTlsARocketMqClientMaySignTheLocalTimeOfAnyZone) {
  WriteKeys(UsualKeys() + KeyEntry("exact", "max_clock_skew = '3m'"));
  Reload();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel = grpc::CreateCustomChannel(
      broker.address(), grpc::SslCredentials({ReadFile(broker.data_dir() / "tls/certificate.pem")}),
      arguments);
  ASSERT_TRUE(channel->WaitForConnected(std::chrono::system_clock::now() + kPatience));
  const auto code_at = [&](const std::string& key, int minutes,
                           const char* format = "%Y%m%dT%H%M%SZ") {
    const std::string time =
        absl::FormatTime(format, absl::Now() + absl::Minutes(minutes), absl::UTCTimeZone());
    return CodeOf(*Messaging().FindMethodByName("Heartbeat"),
                  RocketMqHeaders(key, SecretOf(key), time));
  };
  for (const int minutes : {-720, -210, 0, 345, 480, 840})
    EXPECT_EQ(code_at("exact", minutes), mq::OK) << minutes;
  EXPECT_EQ(code_at("exact", 487), kUnauthorized) << "no zone explains it";
  EXPECT_EQ(code_at("shop", 487), mq::OK);
  for (const int minutes : {-740, 860})
    EXPECT_EQ(code_at("shop", minutes), kUnauthorized) << minutes;
  EXPECT_EQ(code_at("shop", -480, "%Y-%m-%dT%H:%M:%S+00:00"), kUnauthorized)
      << "Rust names its zone";
  EXPECT_THAT(Stream(channel, NativeHeaders("shop", SecretOf("shop"), absl::Now() - absl::Hours(8)))
                  .Ask("cancel {}"),
              IsRefusedAs(v1::Error::UNAUTHENTICATED, "max_clock_skew"));
}

}  // namespace
}  // namespace escrow::testing
