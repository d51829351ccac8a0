// Which member of etcd a node's client goes on to, and which requests it repeats there.
#include "broker/host/cluster/etcd_client.h"

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>

#include "absl/strings/match.h"
#include "etcd/etcd.pb.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/etcd_process.h"
#include "tests/support/loopback.h"
#include "tests/support/temp_dir.h"
#include "tests/support/wait.h"

namespace escrow::testing {
namespace {

using Tries = host::EtcdClient::Tries;
using enum grpc::StatusCode;

// Ends every call with one status, and with an empty response if that is OK.
class MockMember final : public grpc::CallbackGenericService {
 public:
  explicit MockMember(grpc::Status status) : status_(std::move(status)) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  int calls() const { return calls_; }

 private:
  struct Answer final : grpc::ServerGenericBidiReactor {
    explicit Answer(const grpc::Status& status) {
      status.ok() ? StartWriteAndFinish(&empty, {}, status) : Finish(status);
    }
    void OnDone() override { delete this; }

    grpc::Slice nothing;
    grpc::ByteBuffer empty{&nothing, 1};
  };

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* /*context*/) override {
    ++calls_;
    return new Answer(status_);
  }

  const grpc::Status status_;
  int port_ = 0;
  std::atomic<int> calls_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

host::EtcdClient ClientOf(std::vector<std::string> members) {
  const host::EtcdSettings settings{.endpoints = std::move(members)};
  return {settings, host::EndpointsOf(settings).value(), 5 * kPatience};
}

absl::Status Put(host::EtcdClient& client, Tries tries) {
  etcd::Txn txn;
  txn.add_then()->mutable_put()->set_key("written");
  etcd::TxnResult result;
  return client.Call("KV/Txn", txn, result, tries);
}

TEST(EtcdClient, AWriteThatAMemberHasSurelyNotTakenGoesToTheNext) {
  for (const grpc::Status& error :
       std::vector<grpc::Status>{// As of etcd 3.6, and before it.
                                 {FAILED_PRECONDITION, "etcdserver: rpc not supported for learner"},
                                 {UNAVAILABLE, "etcdserver: rpc not supported for learner"},
                                 {FAILED_PRECONDITION, "etcdserver: not capable"},
                                 {FAILED_PRECONDITION, "etcdserver: not leader"},
                                 {UNAVAILABLE, "etcdserver: no leader"},
                                 {RESOURCE_EXHAUSTED, "etcdserver: too many requests"},
                                 {UNKNOWN, "etcdserver: too many requests"},
                                 {UNAUTHENTICATED, "etcdserver: invalid auth token"},
                                 {INVALID_ARGUMENT, "etcdserver: revision of auth store is old"}}) {
    SCOPED_TRACE(error.error_message());
    const MockMember first(error);
    const MockMember second(grpc::Status::OK);
    host::EtcdClient client = ClientOf({first.address(), second.address()});
    EXPECT_EQ(Put(client, Tries::kOneMember), absl::OkStatus());
    EXPECT_EQ(Put(client, Tries::kOneMember), absl::OkStatus());
    EXPECT_EQ(first.calls(), 1);
    EXPECT_EQ(second.calls(), 2);
  }
}

TEST(EtcdClient, AWriteThatMayHaveBeenTakenIsNotRepeatedButItsMemberIsLeft) {
  for (const grpc::Status& error : std::vector<grpc::Status>{
           {UNAVAILABLE, "etcdserver: request timed out, possibly due to previous leader failure"},
           {UNAVAILABLE, "etcdserver: leader changed"},
           {UNAVAILABLE, "etcdserver: server stopped"},
           {RESOURCE_EXHAUSTED, "etcdserver: mvcc: database space exceeded"},
           {DATA_LOSS, "etcdserver: corrupt cluster"},
           {FAILED_PRECONDITION, "etcdserver: what a later release says"},
           {UNIMPLEMENTED, "unknown service etcdserverpb.KV"},
           {PERMISSION_DENIED, "a proxy's refusal"}}) {
    SCOPED_TRACE(error.error_message());
    const MockMember first(error);
    const MockMember second(grpc::Status::OK);
    host::EtcdClient writer = ClientOf({first.address(), second.address()});
    EXPECT_EQ(Put(writer, Tries::kOneMember).message(),
              first.address() + ": " + error.error_message());
    EXPECT_EQ(second.calls(), 0);
    EXPECT_EQ(Put(writer, Tries::kOneMember), absl::OkStatus());

    host::EtcdClient repeater = ClientOf({first.address(), second.address()});
    EXPECT_EQ(Put(repeater, Tries::kEveryMember), absl::OkStatus());
  }
}

TEST(EtcdClient, AFaultOfTheRequestIsTakenToNoOtherMember) {
  for (const grpc::Status& error :
       std::vector<grpc::Status>{{PERMISSION_DENIED, "etcdserver: permission denied"},
                                 {NOT_FOUND, "etcdserver: requested lease not found"},
                                 {OUT_OF_RANGE, "etcdserver: too large lease TTL"},
                                 {INVALID_ARGUMENT, "etcdserver: request is too large"}}) {
    SCOPED_TRACE(error.error_message());
    const MockMember first(error);
    const MockMember second(grpc::Status::OK);
    host::EtcdClient client = ClientOf({first.address(), second.address()});
    EXPECT_EQ(Put(client, Tries::kEveryMember).raw_code(), error.error_code());
    EXPECT_FALSE(Put(client, Tries::kEveryMember).ok());
    EXPECT_EQ(second.calls(), 0);
  }
}

TEST(EtcdClient, GivesUpOnceEveryMemberHasRefused) {
  const grpc::Status error(FAILED_PRECONDITION, "etcdserver: rpc not supported for learner");
  const MockMember first(error);
  const MockMember second(error);
  host::EtcdClient client = ClientOf({first.address(), second.address()});
  EXPECT_TRUE(absl::IsFailedPrecondition(Put(client, Tries::kOneMember)));
  EXPECT_EQ(first.calls() + second.calls(), 3);
}

TEST(EtcdClient, WritesPastARealLearner) {
  const EtcdProcess voter;
  const ReservedPort for_clients;
  const ReservedPort for_peers;
  const std::string client_url = "http://" + for_clients.address();
  const std::string peer_url = "http://" + for_peers.address();
  const ProcessResult added =
      voter.Ctl({"member", "add", "learner", "--learner", "--peer-urls=" + peer_url});
  constexpr std::string_view kMembers = "ETCD_INITIAL_CLUSTER=\"";
  ASSERT_THAT(added.out, ::testing::HasSubstr(kMembers)) << added;
  const std::size_t begin = added.out.find(kMembers) + kMembers.size();
  const TempDir dir;
  const Process learner(
      {"etcd", "--name=learner", "--data-dir=" + (dir.path() / "data").string(),
       "--unsafe-no-fsync", "--listen-client-urls=" + client_url,
       "--advertise-client-urls=" + client_url, "--listen-peer-urls=" + peer_url,
       "--initial-advertise-peer-urls=" + peer_url, "--initial-cluster-state=existing",
       "--initial-cluster=" + added.out.substr(begin, added.out.find('"', begin) - begin)});
  ASSERT_TRUE(WaitUntil([&] {
    return absl::StrContains(learner.err(), "ready to serve client requests");
  })) << learner.err();

  host::EtcdClient of_learner = ClientOf({client_url});
  EXPECT_THAT(std::string(Put(of_learner, Tries::kOneMember).message()),
              ::testing::HasSubstr("not supported for learner"));
  host::EtcdClient client = ClientOf({client_url, voter.endpoints()});
  EXPECT_EQ(Put(client, Tries::kOneMember), absl::OkStatus());
  EXPECT_THAT(voter.Ctl({"get", "written", "-w", "json"}).out,
              ::testing::HasSubstr(R"("version":1)"));
}

}  // namespace
}  // namespace escrow::testing
