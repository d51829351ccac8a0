#include "tests/sdk/fixture.h"

#include <algorithm>
#include <utility>

#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/session/session.h"

namespace escrow::testing {

SdkTest::SdkTest()
    : SdkTest({"--check-after", "1h", "--check-interval", "20ms", "--check-interval-max", "20ms",
               "--check-timeout", "500ms", "--max-checks", "1000"}) {}

SdkTest::SdkTest(std::vector<std::string> broker_flags)
    : broker(std::move(broker_flags)), proxy(broker.address()) {}

Producer SdkTest::NewProducer(ProducerOptions options) const {
  if (options.brokers.empty()) options.brokers = {broker.address()};
  if (options.group.empty()) options.group = "shop";
  return Producer::Connect(std::move(options)).value();
}

Consumer SdkTest::NewConsumer(ConsumerOptions options) const {
  if (options.brokers.empty()) options.brokers = {broker.address()};
  if (options.group.empty()) options.group = "billing";
  return Consumer::Connect(std::move(options)).value();
}

std::vector<std::string> SdkTest::Bodies() const {
  Consumer reader = NewConsumer();
  std::vector<std::string> bodies;
  while (true) {
    const absl::StatusOr<Page> page =
        reader.Read("orders", {.start = Start::Offset(bodies.size()), .max_messages = 4096});
    if (KindOf(page.status()) == ErrorKind::kTopicNotFound) return bodies;
    if (page.value().deliveries.empty()) return bodies;
    for (const Delivery& delivery : page->deliveries) bodies.push_back(delivery.body());
  }
}

v1::GetTransactionResponse SdkTest::Show(const std::string& id) const {
  v1::GetTransactionRequest request;
  request.set_id(id);
  return Ask(v1::Command::kGetTransaction, request).get_transaction();
}

v1::TransactionState SdkTest::StateOf(const std::string& id) const {
  return Show(id).transaction().state();
}

bool SdkTest::WaitForState(const std::string& id, v1::TransactionState state) const {
  return WaitUntil([&] { return StateOf(id) == state; });
}

bool SdkTest::WaitForUnknown(const std::string& id, const std::string& detail) const {
  const auto matches = [&](const v1::TransactionEvent& event) {
    return event.kind() == v1::TransactionEvent::UNKNOWN &&
           event.detail().find(detail) != std::string::npos;
  };
  return WaitUntil([&] { return std::ranges::any_of(Show(id).history(), matches); });
}

std::uint64_t SdkTest::Undecided() const {
  return Ask(v1::Command::kListTransactions, v1::ListTransactionsRequest())
      .list_transactions()
      .undecided();
}

v1::GroupInfo SdkTest::Billing() const {
  const v1::Reply reply = Ask(v1::Command::kListGroups, v1::ListGroupsRequest());
  for (const v1::GroupInfo& info : reply.list_groups().groups()) {
    if (info.group() == "billing" && info.topic() == "orders") return info;
  }
  return {};
}

v1::Reply SdkTest::Ask(v1::Command::RequestCase type,
                       const google::protobuf::MessageLite& request) const {
  return TryAsk(type, request).value();
}

absl::StatusOr<v1::Reply> SdkTest::TryAsk(v1::Command::RequestCase type,
                                          const google::protobuf::MessageLite& request) const {
  sdk::Session session({broker.address()}, {});
  EXPECT_THAT(session.Connect(), Succeeds());
  const auto submit = [&](auto done) {
    const auto copy = [done](const absl::StatusOr<v1::Reply*>& reply) {
      if (!reply.ok()) return done(reply.status());
      done(**reply);
    };
    return session.Submit(sdk::Request(type, request, copy)).status();
  };
  return sdk::Await<absl::StatusOr<v1::Reply>>(submit);
}

}  // namespace escrow::testing
