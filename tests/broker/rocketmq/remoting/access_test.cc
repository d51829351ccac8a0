// Signatures, rights, quotas and TLS.
#include "tests/broker/rocketmq/remoting/remoting_client.h"

namespace escrow::testing {
namespace {

using RemotingAccess = AccessTest;

TEST_F(RemotingAccess, EveryRequestNeedsASignatureOverItsFieldsAndBody) {
  EXPECT_THAT(RemotingClient(broker.address()).Call(RouteOf("orders")),
              HasCode(16, "needs an access key"));
  for (const RemotingOptions& wrong :
       {RemotingOptions{"shop", "wrong"}, RemotingOptions{"nobody"}}) {
    EXPECT_THAT(RemotingClient(broker.address(), wrong).Call(SendOf("A")),
                HasCode(16, "unknown, or its secret is wrong"));
  }
  for (const bool is_binary : {false, true}) {
    RemotingClient shop(broker.address(), {.access_key = "shop", .is_binary = is_binary});
    shop.Do(SendOf("A"));
    int opaque = 1;
    for (const char* part : {"the body", "writers"}) {
      std::string altered = shop.Encode(SendOf("B", "the body"));
      altered[altered.find(part)] = 'X';
      shop.Write(altered);
      EXPECT_THAT(shop.ReplyTo(++opaque), HasCode(16, "secret is wrong"));
    }
    shop.Write(RemotingClient(broker.address(), {"root"}).Encode(SendOf("C")));
    EXPECT_THAT(shop.ReplyTo(1), HasCode(16, "another access key"));
  }
  EXPECT_EQ(Do("root", "get_topic { name: 'orders' }").get_topic().topic().messages(), 1);
}

TEST_F(RemotingAccess, AKeyReachesOnlyItsOwnTopicsGroupsAndHalves) {
  RemotingClient shop(broker.address(), {"shop"});
  shop.Do(SendOf("A"));
  const Packet half = shop.Do(HalfOf("H"));
  shop.Do(HeartbeatOf("one"));
  const std::string handle = std::to_string(RecordsOf(shop.Do(PullOf(0))).at(0).handle);

  RemotingClient depot(broker.address(), {.access_key = "depot", .version = 479});
  const TextMap names = {{"topic", "orders"}, {"consumerGroup", "billing"}, {"group", "billing"},
                         {"queueId", "0"},    {"offset", handle},           {"writeQueueNums", "8"},
                         {"timestamp", "1"}};
  for (const int code : {14, 15, 17, 29, 30, 31, 36, 38, 105, 202, 203, 208, 300, 351}) {
    EXPECT_THAT(depot.Call({code, names}), HasCode(16, "depot")) << code;
  }
  for (const Packet& request :
       {SendOf("B"), HalfOf("B"), PullOf(0),
        SendOf("A", "abc", {{"RETRY_TOPIC", "orders"}}, {{"b", "%RETRY%billing"}}),
        Packet{41,
               {},
               R"({"consumerGroup":"billing","clientId":"x","mqSet":[{"topic":"orders"}]})"}}) {
    EXPECT_THAT(depot.Call(request), HasCode(16, "depot")) << request.code;
  }
  EXPECT_THAT(depot.Call({222, {{"topic", "orders"}, {"group", "billing"}, {"timestamp", "1"}}}),
              HasCode(16, "depot"));
  EXPECT_EQ(depot.Do({206}).body, R"({"topicList":[]})");
  depot.Do(HeartbeatOf("intruder"));
  Packet rollback = DecisionOn(half, /*commits=*/false);
  rollback.is_one_way = false;
  EXPECT_THAT(depot.Call(rollback), HasCode(1, kHiddenFromKey));
  EXPECT_EQ(shop.Members(), Words{"one"});

  // Any producer with the key has the final word.
  rollback.fields["commitLogOffset"] = "12345";
  RemotingClient(broker.address(), {"shop"}).Do(rollback);
  EXPECT_EQ(Do("root", "get_transaction { id: '" + half.fields.at("transactionId") + "' }")
                .get_transaction()
                .transaction()
                .state(),
            v1::TRANSACTION_STATE_ROLLED_BACK);
}

TEST_F(RemotingAccess, ARevokedKeysConnectionEnds) {
  RemotingClient shop(broker.address(), {"shop"});
  shop.Do(HeartbeatOf("one"));
  shop.Post(PullOf(0, {{"sysFlag", "2"}}));
  WriteKeys(KeyEntry("bare", ""));
  Reload();
  EXPECT_TRUE(shop.IsClosed());
  EXPECT_THAT(RemotingClient(broker.address(), {"shop"}).Call(SendOf("A")), HasCode(16, "unknown"));
}

TEST_F(RemotingAccess, QuotasRefuseNewWorkAndNeverADecision) {
  WriteKeys(UsualKeys() +
            KeyEntry("small", std::string(kShopRights) +
                                  "max_connections = 1\nmax_bytes_per_second = '1KiB'"));
  Reload();
  RemotingClient small(broker.address(), {"small"});
  const Packet half = small.Do(HalfOf("H"));
  Packet commit = DecisionOn(small.Do(HalfOf("I")), /*commits=*/true);
  commit.is_one_way = false;
  EXPECT_THAT(RemotingClient(broker.address(), {"small"}).Call(SendOf("A")),
              HasCode(14, "max_connections"));
  small.Do(SendOf("A", std::string(1 << 20, 'x')));
  EXPECT_THAT(small.Call(HalfOf("B")), HasCode(14, "max_bytes_per_second"));
  small.Post(DecisionOn(half, /*commits=*/true));
  EXPECT_THAT(small.Call(PullOf(0)), HasCode(14, "max_bytes_per_second"));
  RemotingClient(broker.address(), {"small"}).Do(commit);
  EXPECT_EQ(Do("root", "get_topic { name: 'orders' }").get_topic().topic().messages(), 3);
}

TEST_F(RemotingAccess, ASendBackCountsTowardsTheQuotaAndIsNeverRefusedForIt) {
  WriteKeys(UsualKeys() +
            KeyEntry("small", std::string(kShopRights) + "max_bytes_per_second = '1KiB'"));
  Reload();
  RemotingClient shop(broker.address(), {"shop"});
  shop.Do(SendOf("A", std::string(1 << 20, 'x')));
  shop.Do(SendOf("B"));
  shop.Do(HeartbeatOf("one"));
  RemotingClient small(broker.address(), {"small"});
  for (const int offset : {0, 1}) {
    const std::string handle = std::to_string(RecordsOf(shop.Do(PullOf(offset))).at(0).handle);
    EXPECT_THAT(small.Call({36, {{"group", "billing"}, {"offset", handle}}}), HasCode(0, ""));
    EXPECT_THAT(small.Call(PullOf(0)), HasCode(14, "max_bytes_per_second"));
  }
}

TEST(RemotingTls, WhereItIsRequiredPlaintextIsToldSo) {
  const BrokerProcess broker({"--require-tls"});
  EXPECT_THAT(RemotingClient(broker.address()).Call(SendOf("A")), HasCode(16, "TLS only"));
  RemotingClient client(broker.address(), {.uses_tls = true});
  const Words bodies = {"abc", std::string(4 << 20, 'x'), std::string(9000, 'y')};
  std::string requests;
  for (const std::string& body : bodies) requests += client.Encode(SendOf("A", body));
  client.Write(requests);
  EXPECT_THAT(client.ReplyTo(3), HasCode(0, ""));
  EXPECT_TRUE(client.Bodies() == bodies);
}

TEST(RemotingTls, AClientHelloMayComeInPieces) {
  const BrokerProcess broker;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context.get()), SSL_free);
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_connect(tls.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(tls.get()), &bytes);
  const std::string hello(bytes, size);

  RemotingClient raw(broker.address());
  for (const std::string& piece : {hello.substr(0, 2), hello.substr(2, 60), hello.substr(62)}) {
    raw.Write(piece);
    RemotingClient(broker.address()).Do(RouteOf("orders"));
  }
  SSL_set_fd(tls.get(), raw.socket().get());
  const std::string request = raw.Encode(RouteOf("orders"));
  ASSERT_GT(SSL_write(tls.get(), request.data(), static_cast<int>(request.size())), 0);
  std::string reply(4096, '\0');
  ASSERT_GT(SSL_read(tls.get(), reply.data(), static_cast<int>(reply.size())), 0);
  EXPECT_THAT(reply, HasSubstr("brokerAddrs"));
}

TEST(RemotingTls, MutualTlsTakesOnlyTheAuthoritiesInForce) {
  const Certificates files;
  for (const std::string name : {"old", "new"}) {
    files.MakeAuthority(name);
    files.Issue(name + "-client", name);
  }
  WriteFile(files.Path("trusted.pem"), ReadFile(files.Path("old.pem")));
  const BrokerProcess broker({"--tls-client-ca", files.Path("trusted.pem")});
  const auto code_with = [&](const std::string& certificate) {
    return RemotingClient(broker.address(), {.uses_tls = true, .certificate = certificate})
        .Call(RouteOf("orders"))
        .code;
  };
  EXPECT_EQ(code_with(files.Path("old-client")), 0);
  EXPECT_EQ(code_with(files.Path("new-client")), -1);
  EXPECT_EQ(code_with(""), -1);
  WriteFile(files.Path("trusted.pem"), ReadFile(files.Path("new.pem")));
  broker.Signal(SIGHUP);
  EXPECT_TRUE(WaitUntil([&] { return code_with(files.Path("new-client")) == 0; }));
  EXPECT_EQ(code_with(files.Path("old-client")), -1);
}

}  // namespace
}  // namespace escrow::testing
