// Ids, receipts and RocketMQ's handles read back as they are printed. A producer or a transaction
// has only one spelling.
#include <glog/logging.h>

#include "broker/api/rocketmq/grpc/conversions.h"
#include "broker/core/base/ids.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {

void FuzzIds(absl::string_view input) {
  if (const auto id = core::ParseProducerId(input)) CHECK_EQ(core::ToString(*id), input);
  const auto message = core::MessageId::Parse(input);
  if (message) CHECK(core::MessageId::Parse(message->ToString()) == message);
  if (const auto id = core::TransactionId::Parse(input)) {
    CHECK_EQ(id->ToString(), input);
    CHECK(id->sequence > 0 && id->sequence <= std::uint64_t{1} << 62);
    CHECK(message == core::MessageId{.transaction = *id});
  }

  const auto handle = api::rocketmq::ReceiptHandle::Parse(input);
  CHECK_EQ(handle.ToString(), input);
  if (const auto receipt = core::Receipt::Parse(handle.receipt)) {
    const auto again = core::Receipt::Parse(receipt->ToString());
    CHECK(again && again->subscription == receipt->subscription &&
          again->offset == receipt->offset && again->attempt == receipt->attempt);
    CHECK_GT(receipt->attempt, 0U);
  }
}

std::vector<std::string> IdsSeeds() {
  return {"9f3a1c0b77e2d4a5", "9f3a1c0b77e2d4a5-17",
          "9f3a1c0b77e2d4a5-4611686018427387904.4294967295",
          "00000000000000a1.18446744073709551615.1", "push:00000000000000a1.7.2"};
}

}  // namespace escrow::fuzz
