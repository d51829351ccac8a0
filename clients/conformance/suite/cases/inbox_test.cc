// The inbox: a handler's SQL takes effect once.
#include <xxhash.h>

#include "absl/strings/str_format.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

std::string Digest(const Texts& fields) {
  std::string framed;
  for (const std::string& field : fields) absl::StrAppend(&framed, field.size(), ":", field);
  const XXH128_hash_t hash = XXH3_128bits(framed.data(), framed.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

class InboxOnEachTest : public OnDatabase {
 protected:
  Texts Keys() { return Query("SELECT id FROM escrow_inbox WHERE id NOT LIKE '#%'"); }
  std::string KeyOf(const std::string& identity) const {
    return absl::StrCat(group, " ", topic, " ", identity);
  }

  // With a handler held before its last statement: passes turns until its COMMIT has been made.
  bool PassUpToTheCommit(Link& link, const std::string& label, int most_turns) {
    link.AwaitHeld();
    for (int turn = 0; turn < most_turns && !HasOrder(label); ++turn) link.PassOneTurn();
    return HasOrder(label);
  }
};

using InboxOnServerTest = InboxOnEachTest;
using InboxTest = InboxOnEachTest;

TEST_P(InboxOnEachTest, RunsTheWorkOnceItSucceeds) {
  const std::string id = Publish({Order("a")});
  const Hold delivery = Subscribe().NextHold();
  EXPECT_THAT(Handle(delivery, {Record("a"), FailStep()}).Wait(), IsNotDoneFor("out of stock"));
  EXPECT_THAT(Handle(delivery, {Record("a"), SqlStep("ROLLBACK")}).Wait(), Not(IsOk()));
  if (dialect == Dialect::kPostgres) {
    EXPECT_THAT(Handle(delivery, {Record("a"), TrySqlStep("DELETE FROM nowhere")}).Wait(),
                IsNotDone());
  }
  EXPECT_THAT(Keys(), IsEmpty());

  EXPECT_FALSE(Handle(delivery, {Record("a")}).Wait().OrThrow().repeated());
  EXPECT_TRUE(Handle(delivery, {Record("a")}).Wait().OrThrow().repeated());
  EXPECT_THAT(Orders(), ElementsAre("a"));
  EXPECT_THAT(Keys(), ElementsAre(KeyOf(id)));
}

TEST_P(InboxOnEachTest, KeysMessagesAsEveryLibraryDoes) {
  std::vector<v1::Message> messages = {MessageOf(Order("plain")), MessageOf(Order("no origin id"))};
  messages[1].mutable_origin()->set_born_host("10.0.0.1");
  Texts identities;
  for (const Json& odd : OddMessages()) {
    v1::Message& message = messages.emplace_back(MessageOf(odd));
    message.mutable_origin()->set_message_id("C0A8");
    Texts fields = {"C0A8", message.tag(), message.body()};
    fields.insert(fields.end(), message.keys().begin(), message.keys().end());
    if (message.has_event()) fields = {message.event().source(), message.event().id()};
    const std::uint64_t fingerprint = message.event().fingerprint();
    if (fingerprint != 0) fields.push_back(absl::StrCat(fingerprint));
    identities.push_back((message.has_event() ? "event:" : "origin:") + Digest(fields));
  }
  // XXH3 has a path of its own for each range of lengths, and a digest may begin with zeros.
  for (std::size_t size : {150, 2500}) {
    while (Digest({"7F", "", BinaryBody(size)})[size < 1000 ? 0 : 16] != '0') ++size;
    messages.emplace_back(MessageOf(Order(BinaryBody(size))))
        .mutable_origin()
        ->set_message_id("7F");
    identities.push_back("origin:" + Digest({"7F", "", BinaryBody(size)}));
  }
  const std::int64_t before_ms = NowMs();
  const std::string id = inspector->Send(messages);
  identities.insert(identities.end(), {id, id + ".1"});

  const Call billing = Subscribe();
  for (std::string& identity : identities) {
    identity = KeyOf(identity);
    Handle(billing.NextHold(), {}).Wait().OrThrow();
  }
  EXPECT_THAT(Keys(), UnorderedElementsAreArray(identities));
  EXPECT_GE(Number("SELECT MIN(at_ms) FROM escrow_inbox"), before_ms);
  EXPECT_LE(Number("SELECT MAX(at_ms) FROM escrow_inbox"), NowMs());
}

TEST_P(InboxOnEachTest, DoesNotTakeAPrunedMessageForANewOne) {
  const Json brief = {{"horizon_ms", 1000}};
  const std::string id = Publish({Order("handled"), Order("failed")});
  const Call billing = Subscribe();
  Hold handled = billing.NextHold();
  Hold failed = billing.NextHold();
  if (handled.event.at("id") != id) std::swap(handled, failed);
  // Not with the brief horizon yet, since these may prune too.
  Handle(handled, {Record("handled")}).Wait().OrThrow();
  EXPECT_THAT(Handle(failed, {FailStep()}).Wait(), IsNotDone());
  const std::string time_of = "SELECT at_ms FROM escrow_inbox WHERE id = ?";
  const std::string failure_note = "#failed " + KeyOf(id + ".1");
  EXPECT_THAT(Query(time_of, {failure_note}), Not(IsEmpty()));

  const Texts kept = {group + " #try branch", group + "-2 " + topic + " old"};
  for (const std::string& key : kept) Query("INSERT INTO escrow_inbox VALUES (?, 1)", {key});
  const std::int64_t handled_ms = Number(time_of, {KeyOf(id)});
  Await("the horizon to pass", [&] { return NowMs() > handled_ms + 1001; });
  Subject().Run(With(InboxCommand("prune_inbox"), brief)).OrThrow();
  EXPECT_THAT(Keys(), UnorderedElementsAreArray(kept));
  EXPECT_EQ(Number(time_of, {absl::StrCat("#pruned ", group, " ", topic)}), handled_ms + 100);

  EXPECT_THAT(Handle(handled, {Record("handled")}, brief).Wait(), IsNotDone());
  EXPECT_THAT(Handle(handled, {Record("handled")}, brief).Wait(), IsNotDone());
  EXPECT_THAT(Handle(failed, {Record("failed")}, brief).Wait(), IsOk());
  EXPECT_THAT(Query(time_of, {failure_note}), IsEmpty());
  Publish({Order("new")});
  EXPECT_THAT(Handle(billing.NextHold(), {Record("new")}, brief).Wait(), IsOk());
  EXPECT_THAT(Orders(), ElementsAre("failed", "handled", "new"));
}

TEST_P(InboxOnServerTest, WaitsForAPeerThatHandlesTheSameMessage) {
  Publish({Order("a")});
  const Hold own = Subscribe().NextHold();
  const Hold peers = Subscribe({{"group", "same-messages"}}, Peer()).NextHold();
  for (const bool peer_commits : {true, false}) {
    Query("DELETE FROM escrow_inbox");
    Query("DELETE FROM orders");
    const Steps steps = {Record("peer"), HoldStep()};
    const Call first = Handle(peers, peer_commits ? steps : steps + FailStep());
    const Hold work = first.NextHold();
    const Call second = Handle(own, {Record("own")});
    AwaitLockWait();
    work.Resume();
    EXPECT_EQ(first.Wait().ok(), peer_commits);
    EXPECT_EQ(second.Wait().OrThrow().repeated(), peer_commits);
    EXPECT_THAT(Orders(), ElementsAre(peer_commits ? "peer" : "own"));
  }
}

TEST_P(InboxOnServerTest, ALostReplyToCommitIsUnknown) {
  Publish({Order("a")});
  const Hold delivery = Subscribe().NextHold();
  Instance& route = NewInstance();
  const Call handling =
      Handle(delivery, {Record("a"), HoldStep()}, {{"database", route.work_url()}});
  const Hold work = handling.NextHold();
  route.work_link.HoldRequests();
  work.Resume();
  ASSERT_TRUE(PassUpToTheCommit(route.work_link, "a", 40));
  route.work_link.Break();
  EXPECT_THAT(handling.Wait(), ::testing::AnyOf(IsUnknown(), IsOk()));
  EXPECT_TRUE(Handle(delivery, {Record("a")}).Wait().OrThrow().repeated());
}

TEST_P(InboxTest, IsKilledAtEveryStepAndThePeerGoesOn) {
  inspector->SetBackOff(group, 1);
  const Call billing = Subscribe({{"lease_ms", 1000}, {"concurrency", 48}});
  Texts labels;
  const auto deliver = [&] {
    labels.push_back(absl::StrCat("step ", labels.size()));
    Publish({Order(labels.back())});
    // On a slow machine, an earlier lease may have run out.
    Hold hold = billing.NextHold();
    for (; hold.message().body() != labels.back(); hold = billing.NextHold()) {
      hold.Resume("retry", 1000);
    }
    return hold;
  };
  deliver();
  const Hold unacknowledged = deliver();
  Handle(unacknowledged, {Record(labels.back())}).Wait().OrThrow();
  // Each of these gets one turn further from its work to the reply to its COMMIT.
  std::vector<Link*> links;
  for (int turns = 0; labels.size() == 2 || !HasOrder(labels.back()); ++turns) {
    const Hold delivery = deliver();
    Instance& route = NewInstance();
    const Hold work =
        Handle(delivery, {Record(labels.back()), HoldStep()}, {{"database", route.work_url()}})
            .NextHold();
    links.push_back(&route.work_link);
    route.work_link.HoldRequests();
    work.Resume();
    PassUpToTheCommit(route.work_link, labels.back(), turns);
  }

  Subject().Kill();
  for (Link* link : links) link->Sever();
  const Call successor = Subscribe({}, Peer());
  Await("the peer to handle what is left", [&] {
    if (const std::optional<Hold> hold = successor.TryNextHold()) {
      Handle(*hold, {Record(hold->message().body())}).Wait().OrThrow();
      hold->Resume();
    }
    return inspector->Group(group, topic).lag() == 0;
  });
  EXPECT_THAT(Orders(), UnorderedElementsAreArray(labels));
}

TEST_P(InboxTest, SendsOnceThroughAGuard) {
  Publish({Order("in")});
  const Hold delivery = Subscribe().NextHold();
  const Json guarded = {{"client", Open().name()}};
  EXPECT_THAT(Handle(delivery, Place("out") + FailStep(), guarded).Wait(), IsNotDone());
  EXPECT_FALSE(Handle(delivery, Place("out"), guarded).Wait().OrThrow().repeated());
  EXPECT_TRUE(Handle(delivery, Place("out"), guarded).Wait().OrThrow().repeated());
  EXPECT_THAT(Delivered(), ElementsAre("in", "out"));
  EXPECT_THAT(Orders(), ElementsAre("out"));
}

ESCROW_CONFORM_ON(InboxTest, Dialect::kPostgres);
ESCROW_CONFORM_ON_EACH_SERVER(InboxOnServerTest);
ESCROW_CONFORM_ON_EACH_DATABASE(InboxOnEachTest);

}  // namespace
}  // namespace escrow::conformance
