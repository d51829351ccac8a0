#include "tests/support/broker_process.h"

#include <gmock/gmock.h>
#include <grpcpp/generic/generic_stub.h>

#include <filesystem>

#include "grpc/health/v1/health.grpc.pb.h"
#include "tests/broker/host/wire_client.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using Broker = v1::Broker::Stub;
using Admin = v1::Admin::Stub;

ProcessResult StartOn(const fs::path& data_dir, const std::string& address = "127.0.0.1:0") {
  return RunProcess({BinaryPath("escrow-broker"), "--data-dir", data_dir, "--listen", address});
}

void SendText(const BrokerProcess& broker, const std::string& body) {
  const auto sent =
      CallUnary(broker.address(), &Broker::Send, "messages { topic: 't' body: '" + body + "' }");
  EXPECT_TRUE(sent.status.ok()) << sent.status.error_message();
}

// Sends one raw message on a stream, and gives the first reply and the stream's status.
Answered<std::string> Exchange(const std::string& address, const std::string& method,
                               const std::string& bytes) {
  grpc::GenericStub stub(ChannelTo(address));
  grpc::CompletionQueue queue;
  PatientContext context;
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const auto call = stub.PrepareCall(&context, method, &queue);
  call->StartCall(&context);
  await();
  const grpc::Slice request(bytes);
  call->WriteLast(grpc::ByteBuffer(&request, 1), {}, &context);
  await();
  Answered<std::string> answered;
  grpc::ByteBuffer reply;
  call->Read(&reply, &context);
  if (grpc::Slice slice; await() && reply.DumpToSingleSlice(&slice).ok()) {
    answered.response.assign(slice.begin(), slice.end());
  }
  call->Finish(&answered.status, &context);
  await();
  return answered;
}

TEST(BrokerProcessTest, UnaryCallsCarryATransactionAcrossAKill) {
  BrokerProcess broker;
  const std::string body(4 << 20, 'x');
  const std::string id = CallUnary(broker.address(), &Broker::Prepare,
                                   "group: 'shop' messages { topic: 't' body: '" + body + "' }")
                             .response.id();
  broker.Kill();
  broker.Start();
  EXPECT_TRUE(
      CallUnary(broker.address(), &Broker::Decide, "outcome: OUTCOME_COMMIT id: '" + id + "'")
          .status.ok());
  const auto refused =
      CallUnary(broker.address(), &Broker::Decide, "outcome: OUTCOME_ROLLBACK id: '" + id + "'");
  EXPECT_EQ(refused.status.error_code(), grpc::StatusCode::ABORTED);
  const auto pulled = CallUnary(broker.address(), &Broker::Pull, "group: 'g' topic: 't'");
  EXPECT_TRUE(pulled.response.deliveries(0).stored().message().body() == body);
}

TEST(BrokerProcessTest, AUnaryPullCannotHaveLeasesThatEndWithIt) {
  const BrokerProcess broker;
  const auto refused = CallUnary(broker.address(), &Broker::Pull,
                                 "group: 'g' topic: 't' return_on_disconnect: true");
  EXPECT_EQ(refused.status.error_code(), grpc::StatusCode::INVALID_ARGUMENT);
  EXPECT_THAT(refused.status.error_message(), HasSubstr("use the stream"));
}

TEST(BrokerProcessTest, SigtermAnswersWhatWaitsAndExitsWithZero) {
  BrokerProcess broker;
  Broker stub(ChannelTo(broker.address()));
  PatientContext context;
  const auto stream = stub.Session(&context);
  stream->Write(FromText<v1::ClientFrame>(
      "commands { request_id: 7 pull { group: 'g' topic: 't' wait_ms: 300000 } }"));
  ASSERT_TRUE(WaitUntil(
      [&] { return CallUnary(broker.address(), &Admin::ListGroups, "group: 'g'").status.ok(); }));
  broker.Signal(SIGTERM);
  v1::ServerFrame frame;
  ASSERT_TRUE(stream->Read(&frame));
  EXPECT_EQ(frame.replies(0).request_id(), 7);
  EXPECT_EQ(stream->Finish().error_code(), grpc::StatusCode::UNAVAILABLE);
  EXPECT_EQ(broker.Wait(), 0);
}

TEST(BrokerProcessTest, AHalfClosedStreamGetsItsRepliesAndAMalformedOneAnError) {
  const BrokerProcess broker;
  const auto frame = FromText<v1::ClientFrame>("commands { send { messages { topic: 't' } } }");
  const auto good =
      Exchange(broker.address(), "/escrow.v1.Broker/Session", frame.SerializeAsString());
  v1::ServerFrame replies;
  EXPECT_TRUE(good.status.ok() && replies.ParseFromString(good.response));
  EXPECT_TRUE(replies.replies(0).has_send());
  for (const char* method : {"/escrow.v1.Broker/Session", "/escrow.v1.Broker/Send"}) {
    EXPECT_THAT(Exchange(broker.address(), method, "\xff\xff").status.error_message(),
                HasSubstr("not a valid Protobuf"));
  }
}

TEST(BrokerProcessTest, FramesThatClaimToBeAloneAreAllAnsweredEvenBehindAWaitingPull) {
  constexpr int kSends = 20;
  const BrokerProcess broker;
  Broker stub(ChannelTo(broker.address()));
  PatientContext context;
  const auto stream = stub.Session(&context);
  const auto write = [&](const std::string& commands) {
    EXPECT_TRUE(stream->Write(FromText<v1::ClientFrame>("alone: true " + commands)));
  };
  write("commands { pull { group: 'g' topic: 'idle' wait_ms: 300000 } }");
  write("");
  for (int i = 0; i < kSends; ++i) write("commands { send { messages { topic: 't' } } }");
  stream->WritesDone();

  std::vector<v1::Reply::ResponseCase> answers;
  for (v1::ServerFrame frame; stream->Read(&frame);) {
    for (const v1::Reply& reply : frame.replies()) answers.push_back(reply.response_case());
  }
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_EQ(std::ranges::count(answers, v1::Reply::kSend), kSends);
  EXPECT_EQ(std::ranges::count(answers, v1::Reply::kPull), 1);
}

TEST(BrokerProcessTest, ServesHealthAndReflection) {
  using grpc::health::v1::Health;
  const BrokerProcess broker;
  EXPECT_EQ(CallUnary(broker.address(), &Health::Stub::Check, "").response.status(),
            grpc::health::v1::HealthCheckResponse::SERVING);
  EXPECT_EQ(
      CallUnary(broker.address(), &Health::Stub::Check, "service: 'nothing'").status.error_code(),
      grpc::StatusCode::NOT_FOUND);
  const std::string list_services = "\x3a\x01*";
  EXPECT_THAT(
      Exchange(broker.address(), "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
               list_services)
          .response,
      AllOf(HasSubstr("escrow.v1.Broker"), HasSubstr("escrow.v1.Admin")));
}

TEST(BrokerProcessTest, AWatcherOfItsHealthHearsThatItDrains) {
  using Response = grpc::health::v1::HealthCheckResponse;
  BrokerProcess broker;
  grpc::health::v1::Health::Stub stub(ChannelTo(broker.address()));
  PatientContext context;
  const auto watch = stub.Watch(&context, {});
  Response response;
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), Response::SERVING);
  EXPECT_EQ(broker.Stop(), 0);
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), Response::NOT_SERVING);
}

TEST(BrokerProcessTest, WatchersBeyondTheirLimitAreRefusedAndTheHealthCheckStillWorks) {
  using grpc::health::v1::Health;
  const BrokerProcess broker;
  Health::Stub stub(ChannelTo(broker.address()));
  std::array<grpc::ClientContext, 70> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<grpc::health::v1::HealthCheckResponse>>> watchers;
  for (grpc::ClientContext& context : contexts) {
    auto watcher = stub.Watch(&context, {});
    if (grpc::health::v1::HealthCheckResponse first; watcher->Read(&first)) {
      watchers.push_back(std::move(watcher));
    } else {
      EXPECT_THAT(watcher->Finish().error_message(), HasSubstr("at most 32"));
    }
  }
  EXPECT_EQ(watchers.size(), 32);
  EXPECT_TRUE(CallUnary(broker.address(), &Health::Stub::Check, "").status.ok());
  for (grpc::ClientContext& context : contexts) context.TryCancel();
}

TEST(BrokerProcessTest, ALockedDirectoryOrAPortInUseIsRefused) {
  const BrokerProcess broker;
  const ProcessResult locked = StartOn(broker.data_dir());
  EXPECT_EQ(locked.exit_code, 1);
  EXPECT_THAT(locked.err, HasSubstr("in use by process " + std::to_string(broker.pid())));
  const TempDir other;
  const ProcessResult taken = StartOn(other.path(), broker.address());
  EXPECT_EQ(taken.exit_code, 1);
  EXPECT_THAT(taken.err, AllOf(HasSubstr("port is in use"), HasSubstr("--listen")));
  SendText(broker, "still serving");
}

TEST(BrokerProcessTest, AnUnwritableDirectoryOrANewerFormatIsRefused) {
  const TempDir directory;
  WriteFile(directory.path() / "FORMAT", "99\n");
  EXPECT_THAT(StartOn(directory.path()).err,
              AllOf(HasSubstr("format 99"), HasSubstr("newer release")));
  EXPECT_FALSE(fs::exists(directory.path() / "log"));
  const ProcessResult below_a_file = StartOn(directory.path() / "FORMAT" / "data");
  EXPECT_EQ(below_a_file.exit_code, 2);
  EXPECT_THAT(below_a_file.err,
              AllOf(HasSubstr("FORMAT/data"), HasSubstr("that this user can write")));
}

TEST(BrokerProcessTest, BadFlagsAreNamed) {
  const TempDir directory;
  for (const char* flag : {"--check-after=soon", "--segment-size=1", "--max-checks=-1",
                           "--max-branches=100001", "--on-checks-exhausted=drop"}) {
    const ProcessResult result =
        RunProcess({BinaryPath("escrow-broker"), "--data-dir", directory.path(), flag});
    EXPECT_EQ(result.exit_code, 2);
    EXPECT_THAT(result.err, HasSubstr(std::string(flag, std::strchr(flag, '='))));
  }
}

// The parameter is part of the name of the index files to damage.
class DamagedIndexTest : public ::testing::TestWithParam<std::string> {};

TEST_P(DamagedIndexTest, IsRebuiltAndNothingIsLost) {
  BrokerProcess broker;
  // Each restart moves the last run's entries from LevelDB's log to a table.
  for (const char* body : {"a", "b", "c"}) {
    SendText(broker, body);
    ASSERT_EQ(broker.Stop(), 0);
    if (*body != 'c') broker.Start();
  }
  for (const auto& file : fs::directory_iterator(broker.data_dir() / "index")) {
    if (file.path().filename().string().find(GetParam()) == std::string::npos) continue;
    std::string content = ReadFile(file);
    content.at(12) ^= 1;
    WriteFile(file, content);
  }
  broker.Start();
  v1::ReadResponse read;
  ASSERT_TRUE(WaitUntil([&] {
    const auto answered = CallUnary(broker.address(), &Broker::Read, "topic: 't'");
    read = answered.response;
    return answered.status.ok();
  }));
  EXPECT_EQ(read.deliveries_size(), 3);
  // A thread of its own writes the log output, and only an end waits for that.
  EXPECT_EQ(broker.Stop(), 0);
  EXPECT_THAT(broker.log(), HasSubstr("Building the index"));
}

INSTANTIATE_TEST_SUITE_P(Files, DamagedIndexTest,
                         ::testing::Values(".ldb", ".log", "MANIFEST", "CURRENT"));

}  // namespace
}  // namespace escrow::testing
