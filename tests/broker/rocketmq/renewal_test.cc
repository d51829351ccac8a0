// The leases of push consumers, which never renew them by themselves.
#include "tests/broker/rocketmq/raw_client.h"

namespace escrow::testing {
namespace {

// Short of a push consumer's first lease, so that what returns meanwhile was given back.
constexpr const char* kPollFor45s = "long_polling_timeout { seconds: 45 } ";

class RocketMqPush : public ::testing::Test {
 protected:
  RocketMqPush() { rival_.Send(Order("A")); }

  RawClient::Received Steal(const std::string& poll) const {
    return rival_.Receive(kAsSimple + poll);
  }

  const BrokerProcess broker_;
  const RawClient holder_{broker_, {{"x-mq-client-id", "holder"}}};
  const RawClient rival_{broker_, {{"x-mq-client-id", "rival"}}};
};

TEST_F(RocketMqPush, ALeaseLastsAsLongAsItsConsumer) {
  RawClient::Telemetry stream(holder_);
  ASSERT_EQ(holder_.Receive(kAsPush).messages.size(), 1);
  // Longer than the lease of any one renewal.
  EXPECT_EQ(Steal("long_polling_timeout { seconds: 16 }").status.code(), rmq::MESSAGE_NOT_FOUND);
  stream.Close();
  EXPECT_EQ(Steal(kPollFor45s).first().delivery_attempt(), 2);
}

TEST_F(RocketMqPush, AConsumerThatSaysGoodbyeLetsGoAtOnce) {
  const RawClient::Telemetry stream(holder_);
  ASSERT_EQ(holder_.Receive(kAsPush).messages.size(), 1);
  holder_.Call<rmq::Notice>("NotifyClientTermination", "");
  EXPECT_EQ(Steal(kPollFor45s).messages.size(), 1);
}

TEST_F(RocketMqPush, ARepeatedAttemptGetsTheBatchWhoseReplyWasLost) {
  const std::string attempt = std::string(kAsPush) + "attempt_id: 'first' ";
  ASSERT_EQ(holder_.Receive(attempt).messages.size(), 1);
  EXPECT_EQ(holder_.Receive(attempt + kPollFor45s).messages.size(), 1);
  EXPECT_EQ(holder_.Receive(std::string(kAsPush) + "attempt_id: 'next' long_polling_timeout {}")
                .status.code(),
            rmq::MESSAGE_NOT_FOUND);
}

}  // namespace
}  // namespace escrow::testing
