#include "sdk-common/src/session/request_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/sdk/matchers.h"

namespace escrow::sdk {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using testing::FailsAs;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class RequestTableTest : public ::testing::Test {
 protected:
  RequestId AddSend(std::size_t body_bytes = 1) {
    v1::SendRequest send;
    send.add_messages()->set_body(std::string(body_bytes, 'x'));
    return table.Add(Request(v1::Command::kSend, send), now);
  }
  RequestId AddDecide() {
    return table.Add(Request(v1::Command::kDecide, v1::DecideRequest()), now);
  }
  RequestId AddPull(std::chrono::milliseconds wait) {
    Request pull(v1::Command::kPull, v1::PullRequest());
    pull.wait = wait;
    return table.Add(std::move(pull), now);
  }

  std::vector<RequestId> NextFrame() {
    v1::ClientFrame frame;
    EXPECT_TRUE(frame.ParseFromString(table.TakeFrame()));
    std::vector<RequestId> ids;
    for (const v1::Command& command : frame.commands())
      ids.push_back(RequestId{command.request_id()});
    return ids;
  }
  void Refuse(RequestId id, v1::Error::Code code) {
    v1::Reply reply;
    reply.set_request_id(static_cast<std::uint64_t>(id));
    reply.mutable_error()->set_code(code);
    reply.mutable_error()->set_message("the broker's words");
    table.Answer(reply, now, finished);
  }
  void Pass(std::chrono::milliseconds time) {
    now += time;
    table.Tick(now, "", finished);
  }

  Clock::time_point now = Clock::time_point() + 1h;
  RequestTable table{30s};
  std::vector<Finished> finished;
};

TEST_F(RequestTableTest, DecisionsOvertakeQueuedSends) {
  const RequestId send = AddSend();
  const RequestId decide = AddDecide();
  EXPECT_THAT(NextFrame(), ElementsAre(decide, send));
  EXPECT_THAT(NextFrame(), IsEmpty());
}

TEST_F(RequestTableTest, FramesAreBoundedButTakeAnyOneRequest) {
  const RequestId first = AddSend(100'000);
  const RequestId second = AddSend(100'000);
  const RequestId third = AddSend(100'000);
  const RequestId huge = AddSend(4'000'000);
  for (int i = 0; i < 513; ++i) AddSend();
  EXPECT_THAT(NextFrame(), ElementsAre(first, second));
  EXPECT_THAT(NextFrame(), ElementsAre(third));
  EXPECT_THAT(NextFrame(), ElementsAre(huge));
  EXPECT_THAT(NextFrame(), SizeIs(512));
  EXPECT_THAT(NextFrame(), SizeIs(1));
}

TEST_F(RequestTableTest, AFrameIsAloneOnlyIfNoOtherRequestIsSentOrQueued) {
  const auto next_is_alone = [&] {
    v1::ClientFrame frame;
    EXPECT_TRUE(frame.ParseFromString(table.TakeFrame()));
    return frame.alone();
  };
  const RequestId first = AddSend();
  EXPECT_TRUE(next_is_alone());
  EXPECT_EQ(table.TakeFrame(), "");

  const RequestId second = AddSend();
  EXPECT_FALSE(next_is_alone());

  Refuse(first, v1::Error::TOO_LARGE);
  Refuse(second, v1::Error::TOO_LARGE);
  AddSend(200'000);
  AddSend(200'000);
  EXPECT_FALSE(next_is_alone());
}

TEST_F(RequestTableTest, ANewStreamGetsTheUnansweredInOrder) {
  std::vector<RequestId> ids(100);
  for (RequestId& id : ids) id = AddSend();
  NextFrame();
  ids.push_back(AddSend());
  table.StreamEnded(now);
  EXPECT_EQ(NextFrame(), ids);
}

TEST_F(RequestTableTest, TryAgainPausesNewWorkButNotDecisions) {
  const RequestId refused = AddSend();
  NextFrame();
  Refuse(refused, v1::Error::RETRY_LATER);
  const RequestId later = AddSend();
  const RequestId decide = AddDecide();
  EXPECT_THAT(NextFrame(), ElementsAre(decide));
  EXPECT_LT(table.next_tick(), now + 1s);
  Pass(1s);
  EXPECT_THAT(NextFrame(), ElementsAre(refused, later));
  EXPECT_THAT(finished, IsEmpty());
}

TEST_F(RequestTableTest, ASendNamesTheOneBeforeItWhileThatIsUnsettled) {
  const auto next_frame = [&] {
    v1::ClientFrame frame;
    EXPECT_TRUE(frame.ParseFromString(table.TakeFrame()));
    std::vector<std::optional<RequestId>> named;
    for (const v1::Command& command : frame.commands()) {
      named.push_back(command.has_after() ? std::optional(RequestId{command.after()})
                                          : std::nullopt);
    }
    return named;
  };
  const RequestId first = AddSend();
  AddDecide();
  const RequestId second = AddSend();
  EXPECT_THAT(next_frame(), ElementsAre(std::nullopt, RequestId{}, first));
  Refuse(first, v1::Error::TOO_LARGE);
  Refuse(second, v1::Error::RETRY_LATER);
  AddSend();
  Pass(1s);
  EXPECT_THAT(next_frame(), ElementsAre(RequestId{}, second));
}

TEST_F(RequestTableTest, TryAgainUntilTheDeadlineIsNeverSent) {
  const RequestId id = AddSend();
  for (int second = 0; second < 30; ++second) {
    ASSERT_THAT(NextFrame(), ElementsAre(id));
    Refuse(id, v1::Error::RETRY_LATER);
    Pass(1s);
  }
  EXPECT_THAT(finished.at(0).result, FailsAs(ErrorKind::kUnavailable, "the broker's words"));
  EXPECT_THAT(NextFrame(), IsEmpty());
  EXPECT_EQ(table.next_tick(), kNever);
}

TEST_F(RequestTableTest, TryAgainDoesNotClearTheDoubtOverAnEarlierTry) {
  const RequestId id = AddSend();
  NextFrame();
  table.StreamEnded(now);
  NextFrame();
  Refuse(id, v1::Error::RETRY_LATER);
  Pass(30s);
  EXPECT_THAT(finished.at(0).result, FailsAs(ErrorKind::kOutcomeUnknown, "30s"));
}

TEST_F(RequestTableTest, ARefusalOfARepeatCountsOnlyIfItCoversTheEarlierTry) {
  struct Row {
    v1::Error::Code code;
    ErrorKind first_try;
    ErrorKind repeat;
  };
  const std::vector<Row> rows = {
      {v1::Error::STALE_ID, ErrorKind::kStaleId, ErrorKind::kOutcomeUnknown},
      {v1::Error::STORAGE_FULL, ErrorKind::kStorageFull, ErrorKind::kOutcomeUnknown},
      {v1::Error::LIMIT_REACHED, ErrorKind::kLimitReached, ErrorKind::kOutcomeUnknown},
      {static_cast<v1::Error::Code>(99), ErrorKind::kOther, ErrorKind::kOutcomeUnknown},
      {v1::Error::CONFLICT, ErrorKind::kConflict, ErrorKind::kConflict},
      {v1::Error::TOO_LARGE, ErrorKind::kTooLarge, ErrorKind::kTooLarge}};
  for (const Row& row : rows) {
    const RequestId repeated = AddSend();
    NextFrame();
    table.StreamEnded(now);
    const RequestId fresh = AddSend();
    NextFrame();
    Refuse(fresh, row.code);
    EXPECT_THAT(finished.back().result, FailsAs(row.first_try, "the broker's words"));
    Refuse(repeated, row.code);
    EXPECT_THAT(finished.back().result, FailsAs(row.repeat, "the broker's words"));
  }
}

TEST_F(RequestTableTest, APullsWaitIsAddedToItsTimeOut) {
  AddPull(60s);
  NextFrame();
  Pass(89s);
  EXPECT_THAT(finished, IsEmpty());
  Pass(1s);
  EXPECT_THAT(finished, SizeIs(1));
}

TEST_F(RequestTableTest, ACancelledPullIsNotRepeated) {
  const RequestId pull = AddPull(60s);
  NextFrame();
  table.Cancel(pull, now);
  EXPECT_THAT(NextFrame(), SizeIs(1));
  table.StreamEnded(now);
  EXPECT_THAT(NextFrame(), IsEmpty());
  Pass(0s);
  EXPECT_THAT(finished.at(0).result, FailsAs(ErrorKind::kClosed, "Close"));
  EXPECT_TRUE(table.empty());
}

}  // namespace
}  // namespace escrow::sdk
