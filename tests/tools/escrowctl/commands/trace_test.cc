// escrowctl trace, the details of dead letters, and what status notices, with real processes.
#include <httplib.h>

#include "tests/broker/access/fixture.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

class CtlTrace : public Escrowctl {
 protected:
  // Of the newest message with this key.
  Json FateOf(const std::string& key) const {
    return CtlJson({"trace", key, "--group", "billing"})
        .at(0)
        .at("messages")
        .at(0)
        .at("groups")
        .at(0);
  }
};

std::string ScrapeOf(const ReservedPort& port) {
  httplib::Client client("http://" + port.address());
  client.set_read_timeout(kPatience);
  return client.Get("/metrics").value().body;
}

TEST_F(CtlTrace, FollowsAnOrderFromItsHalfThroughAHandlersErrorToItsAck) {
  Consumer consumer = ConsumerOf(broker_);
  CtlText({"group", "set", "billing", "--max-attempts", "2", "--back-off", "1ms"});
  const std::string id =
      CtlJson({"send", "orders", "x", "--key", "1007", "--half", "--group", "shop"}).at("id");
  EXPECT_THAT(CtlText({"trace", "1007"}),
              AllOf(HasSubstr("pending"), HasSubstr("undecided: no consumer sees it")));
  CtlText({"txn", "commit", id, "--yes", "--reason", "paid"});
  CtlText({"send", "orders", "y", "--key", "1008"});
  EXPECT_EQ(FateOf("1007").at("state"), "waiting");
  EXPECT_THAT(CtlText({"status"}), Not(HasSubstr("Nothing needs attention")));

  const std::string error = "no such customer\x1b[2J\n";
  Subscription failing = consumer
                             .Subscribe("orders", {.on_error = [](const absl::Status&) {}},
                                        [&](const Delivery& order) {
                                          if (order.keys().at(0) == "1007")
                                            throw std::runtime_error(error);
                                          return Reject("\xff" + std::string(600, 'y'));
                                        })
                             .value();
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"dlq", "list", "billing"}).size() == 2; }));
  EXPECT_THAT(failing.Close(kPatience), Succeeds());
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing", "--key", "1007"}), "death"),
              ElementsAre(Json({{"cause", "exhausted"}, {"attempts", 2}, {"reason", error}})));
  EXPECT_EQ(FateOf("1008").at("reason"), "?" + std::string(511, 'y'));
  for (const Args& shows : {Args{"trace", "1007"}, Args{"dlq", "list", "billing", "--key", id}}) {
    EXPECT_THAT(CtlText(shows), AllOf(HasSubstr("no such customer\\x1b[2J"), Not(HasSubstr("\x1b")),
                                      Not(HasSubstr("yyy"))));
  }

  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--key", "1007", "--yes"}).at("redriven"), 1);
  ReceiveAll();
  broker_.Kill();
  std::filesystem::remove_all(broker_.data_dir() / "index");
  broker_.Start();
  const Json fate = FateOf(id);
  EXPECT_EQ(fate.at("state"), "acknowledged");
  EXPECT_THAT(Each(fate.at("earlier"), "state"), ElementsAre("dead_letter", "redriven"));
  EXPECT_THAT(CtlText({"trace", "1007"}), AllOf(ContainsRegex("committed +operator"),
                                                ContainsRegex("billing +now +acknowledged +20")));
  EXPECT_EQ(FateOf("1008").at("state"), "dead_letter");
}

TEST_F(CtlTrace, StopsAtItsLimitAndFailsForWhatItCannotFind) {
  Producer producer = ProducerOf(broker_);
  const std::vector<Message> orders(30, {.topic = "orders", .keys = {"k"}, .ordering_key = "c"});
  ASSERT_THAT(producer.SendBatch(orders), Succeeds());
  const ProcessResult some = Ctl({"trace", "k", "--limit", "25", "--json"});
  EXPECT_THAT(some.err, HasSubstr("There are more"));
  ASSERT_EQ(Json::parse(some.out).size(), 1);
  EXPECT_EQ(Json::parse(some.out).at(0).at("messages").size(), 25);
  EXPECT_EQ(CtlJson({"trace", "c", "--ordering-key-of", "orders", "--limit", "0"})
                .at(0)
                .at("messages")
                .size(),
            30);
  EXPECT_THAT(Ctl({"trace", "c"}), FailsWith(1, "--ordering-key-of"));
  EXPECT_THAT(Ctl({"trace", "k", "--group", "biling"}), FailsWith(1, "biling"));
}

TEST_F(CtlTrace, TheAgeOfOneWaitingMessageIsAMetric) {
  const ReservedPort port;
  broker_.Stop();
  broker_.Start({"--metrics-listen", port.address()});
  const std::string age =
      R"(escrow_consumer_oldest_unacked_age_seconds{group="billing",topic="orders"} )";
  ConsumerOf(broker_);
  EXPECT_THAT(ScrapeOf(port), HasSubstr(age + "0\n"));
  CtlText({"send", "orders", "waits"});
  CtlText({"group", "pause", "billing"});
  EXPECT_TRUE(WaitUntil([&] { return !absl::StrContains(ScrapeOf(port), age + "0\n"); }));
  EXPECT_THAT(ScrapeOf(port),
              AllOf(HasSubstr(age), HasSubstr(R"(escrow_consumer_paused{group="billing"} 1)")));
}

TEST_F(CtlTrace, ACertificateNearItsEndIsAFindingAndAMetricUntilItIsReplaced) {
  const Certificates made;
  made.MakeAuthority("ca");
  made.Issue("broker", "ca", /*days=*/2);
  const ReservedPort port;
  EXPECT_THAT(CtlJson({"status"}).at("problems"), IsEmpty());
  broker_.Stop();
  broker_.Start({"--metrics-listen", port.address(), "--tls-cert", made.Path("broker.pem"),
                 "--tls-key", made.Path("broker.key")});
  const auto days_left = [&] {
    const std::string name = R"(escrow_certificate_expiry_timestamp_seconds{use="tls-cert"} )";
    const std::string metrics = ScrapeOf(port);
    const double end = std::stod(metrics.substr(metrics.find(name) + name.size()));
    return std::lround((end - static_cast<double>(std::time(nullptr))) / (24 * 3600));
  };
  EXPECT_THAT(Each(CtlJson({"status"}).at("problems"), "code"),
              ElementsAre("certificate_expiring"));
  EXPECT_EQ(days_left(), 2);

  made.Issue("broker", "ca", /*days=*/90);
  broker_.Signal(SIGHUP);
  EXPECT_TRUE(WaitUntil([&] { return days_left() == 90; }));
  EXPECT_THAT(CtlJson({"status"}).at("problems"), IsEmpty());
}

TEST(CtlTraceInACluster, ANewLeaderKnowsWhatTheOldOneWasTold) {
  Cluster cluster(Calm());
  NodeProcess& first = cluster.AwaitLeader(3);
  for (const char* body : {"acked", "dies"})
    JsonAt(first, {"send", "orders", body, "--key", "1007"});
  {
    Consumer consumer =
        Consumer::Connect(
            {.brokers = {first.address()}, .group = "billing", .connection = Patiently()})
            .value();
    const std::vector<Receipt> receipts = ReceiptsOf(consumer.Pull("orders").value());
    ASSERT_THAT(consumer.Ack(receipts.at(0)), Succeeds());
    ASSERT_THAT(consumer.Reject(receipts.at(1), "bad total"), Succeeds());
  }
  const Json before = JsonAt(first, {"trace", "1007", "--group", "billing"});
  EXPECT_THAT(before.dump(), AllOf(HasSubstr("acknowledged"), HasSubstr("bad total")));
  first.Kill();
  const NodeProcess& follower = cluster.Besides(cluster.AwaitLeader(2));
  EXPECT_EQ(JsonAt(follower, {"trace", "1007", "--group", "billing"}), before);
}

}  // namespace
}  // namespace escrow::testing
