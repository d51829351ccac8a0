#include <algorithm>
#include <array>
#include <utility>

#include "escrow/testing.h"
#include "sdk-common/src/wire.h"
#include "test-kit/src/in_process_network.h"

namespace escrow::testing {
namespace {

core::Config ConfigOf(const BrokerOptions& options) {
  const core::Millis least(1);
  return {
      .check_after = std::clamp(options.check_after, {}, core::limits::kCheckWait),
      .check_interval = std::clamp(options.check_interval, least, core::limits::kCheckWait),
      .check_interval_max = std::clamp(options.check_interval_max, least, core::limits::kCheckWait),
      .max_checks = options.max_checks};
}

InProcessNetwork::Kind KindOfCall(Call call) {
  constexpr std::array kKinds = {v1::Command::kSend, v1::Command::kPrepare, v1::Command::kDecide,
                                 v1::Command::kAck};
  return kKinds.at(static_cast<std::size_t>(call));
}

template <typename Client>
Client ConnectTo(std::shared_ptr<InProcessNetwork> network, auto options) {
  options.brokers = {"in-process:1"};
  options.connection.network = std::move(network);
  return Client::Connect(std::move(options)).value();
}

}  // namespace

InProcessBroker::InProcessBroker(const BrokerOptions& options)
    : network_(std::make_shared<InProcessNetwork>(ConfigOf(options))) {}

Producer InProcessBroker::NewProducer(ProducerOptions options) const {
  return ConnectTo<Producer>(network_, std::move(options));
}

Consumer InProcessBroker::NewConsumer(ConsumerOptions options) const {
  return ConnectTo<Consumer>(network_, std::move(options));
}

ConnectionOptions InProcessBroker::connection() const { return {.network = network_}; }

void InProcessBroker::Advance(std::chrono::milliseconds duration) { network_->Advance(duration); }

std::chrono::system_clock::time_point InProcessBroker::now() const {
  return sdk::TimeFromWire(network_->now_ms());
}

void InProcessBroker::DropRequest(Call call) { network_->DropRequest(KindOfCall(call)); }

void InProcessBroker::DropReply(Call call) { network_->DropReply(KindOfCall(call)); }

TransactionState InProcessBroker::StateOf(const std::string& transaction_id) const {
  v1::Command command;
  command.mutable_get_transaction()->set_id(transaction_id);
  switch (network_->Ask(command).get_transaction().transaction().state()) {
    case v1::TRANSACTION_STATE_PENDING:
      return TransactionState::kPending;
    case v1::TRANSACTION_STATE_PARKED:
      return TransactionState::kParked;
    case v1::TRANSACTION_STATE_COMMITTED:
      return TransactionState::kCommitted;
    case v1::TRANSACTION_STATE_ROLLED_BACK:
      return TransactionState::kRolledBack;
    default:
      return TransactionState::kNotFound;
  }
}

std::vector<std::string> InProcessBroker::Undecided() const {
  std::vector<std::string> ids;
  v1::Command command;
  v1::ListTransactionsRequest& request = *command.mutable_list_transactions();
  do {
    const v1::ListTransactionsResponse page = network_->Ask(command).list_transactions();
    for (const v1::TransactionInfo& transaction : page.transactions())
      ids.push_back(transaction.id());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ids;
}

std::vector<StoredMessage> InProcessBroker::Messages(const std::string& topic) const {
  std::vector<StoredMessage> messages;
  v1::Command command;
  command.mutable_read()->set_topic(topic);
  while (true) {
    v1::ReadResponse page = network_->Ask(command).read();
    for (v1::Delivery& delivery : *page.mutable_deliveries())
      messages.push_back(sdk::TakeFromWire(*delivery.mutable_stored()));
    if (page.next_offset() == page.end_offset()) return messages;
    command.mutable_read()->mutable_start()->set_offset(page.next_offset());
  }
}

}  // namespace escrow::testing
