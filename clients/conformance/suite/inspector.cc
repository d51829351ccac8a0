#include "clients/conformance/suite/inspector.h"

#include <algorithm>

#include "clients/conformance/suite/settings.h"
#include "escrow/errors.h"
#include "sdk-common/src/session/blocking.h"

namespace escrow::conformance {
namespace {

ConnectionOptions Patient(ConnectionOptions options) {
  options.connect_timeout = testing::kPatience;
  options.request_timeout = 2 * testing::kPatience;
  return options;
}

}  // namespace

Inspector::Inspector(Texts addresses, ConnectionOptions options)
    : session_(std::move(addresses), Patient(std::move(options))) {
  const absl::Status connected = session_.Connect();
  if (!connected.ok()) throw std::runtime_error(connected.ToString());
}

std::vector<v1::StoredMessage> Inspector::Read(const std::string& topic) {
  v1::ReadRequest request;
  request.set_topic(topic);
  request.set_max_messages(4096);
  std::vector<v1::StoredMessage> messages;
  while (true) {
    const absl::StatusOr<v1::Reply> reply = Ask(v1::Command::kRead, request);
    if (KindOf(reply.status()) == ErrorKind::kTopicNotFound) return messages;
    const v1::ReadResponse& page = reply.value().read();
    for (const v1::Delivery& delivery : page.deliveries()) messages.push_back(delivery.stored());
    if (page.next_offset() == page.end_offset()) return messages;
    request.mutable_start()->set_offset(page.next_offset());
  }
}

v1::GetTransactionResponse Inspector::Show(const std::string& id) {
  v1::GetTransactionRequest request;
  request.set_id(id);
  const absl::StatusOr<v1::Reply> reply = Ask(v1::Command::kGetTransaction, request);
  if (KindOf(reply.status()) == ErrorKind::kTransactionNotFound) return {};
  return reply.value().get_transaction();
}

v1::TransactionState Inspector::StateOf(const std::string& id) {
  return Show(id).transaction().state();
}

Texts Inspector::Undecided(const std::string& topic) {
  v1::ListTransactionsRequest request;
  request.set_topic(topic);
  request.set_page_size(1000);
  const absl::StatusOr<v1::Reply> reply = Ask(v1::Command::kListTransactions, request);
  Texts ids;
  if (KindOf(reply.status()) == ErrorKind::kTopicNotFound) return ids;
  for (const auto& each : reply.value().list_transactions().transactions())
    ids.push_back(each.id());
  return ids;
}

v1::GroupInfo Inspector::Group(const std::string& group, const std::string& topic) {
  v1::GetTopicRequest request;
  request.set_name(topic);
  const v1::Reply reply = Ask(v1::Command::kGetTopic, request).value();
  for (const v1::GroupInfo& info : reply.get_topic().groups()) {
    if (info.group() == group) return info;
  }
  throw std::runtime_error("the group " + group + " has not read " + topic);
}

bool Inspector::HasGroup(const std::string& group, const std::string& topic) {
  v1::GetTopicRequest request;
  request.set_name(topic);
  const v1::Reply reply = Ask(v1::Command::kGetTopic, request).value();
  return std::ranges::count(reply.get_topic().groups(), group, &v1::GroupInfo::group) > 0;
}

std::vector<v1::Death> Inspector::Deaths(const std::string& group) {
  v1::ReadRequest request;
  request.set_topic("%DLQ%" + group);
  request.set_with_deaths(true);
  const absl::StatusOr<v1::Reply> reply = Ask(v1::Command::kRead, request);
  std::vector<v1::Death> deaths;
  if (KindOf(reply.status()) == ErrorKind::kTopicNotFound) return deaths;
  for (const v1::Delivery& each : reply.value().read().deliveries()) deaths.push_back(each.death());
  return deaths;
}

std::string Inspector::Send(const std::vector<v1::Message>& messages) {
  v1::SendRequest request;
  request.mutable_messages()->Add(messages.begin(), messages.end());
  return Ask(v1::Command::kSend, request).value().send().id();
}

std::string Inspector::Prepare(const v1::Message& message, const std::string& group,
                               const std::string& guard) {
  v1::PrepareRequest request;
  *request.add_messages() = message;
  request.set_group(group);
  request.set_guard(guard);
  return Ask(v1::Command::kPrepare, request).value().prepare().id();
}

v1::PullResponse Inspector::Pull(const std::string& group, const std::string& topic,
                                 std::int64_t wait_ms) {
  v1::PullRequest request;
  request.set_group(group);
  request.set_topic(topic);
  request.set_max_messages(4096);
  request.set_wait_ms(static_cast<std::uint32_t>(wait_ms));
  return Ask(v1::Command::kPull, request).value().pull();
}

void Inspector::Nack(const v1::PullResponse& pulled, bool untried) {
  v1::NackRequest request;
  request.set_untried(untried);
  for (const v1::Delivery& each : pulled.deliveries()) request.add_receipts(each.receipt());
  Ask(v1::Command::kNack, request).value();
}

void Inspector::CheckNow(const std::string& id) {
  v1::CheckNowRequest request;
  request.set_id(id);
  Ask(v1::Command::kCheckNow, request).IgnoreError();
}

void Inspector::PauseChecks(const std::string& group, bool paused) {
  v1::ConfigureProducerGroupRequest request;
  request.set_group(group);
  request.mutable_settings()->set_paused(paused);
  Ask(v1::Command::kConfigureProducerGroup, request).value();
}

void Inspector::ForceRollback(const std::string& id) {
  v1::ForceDecisionRequest request;
  request.set_id(id);
  request.set_outcome(v1::OUTCOME_ROLLBACK);
  request.set_operator_name("conformance");
  request.set_reason("a test");
  Ask(v1::Command::kForceDecision, request).value();
}

void Inspector::CreateTopic(const std::string& topic) {
  v1::CreateTopicRequest request;
  request.set_name(topic);
  Ask(v1::Command::kCreateTopic, request).value();
}

void Inspector::SetBackOff(const std::string& group, std::int64_t delay_ms,
                           std::uint32_t max_attempts) {
  v1::ConfigureGroupRequest request;
  request.set_group(group);
  request.mutable_settings()->set_max_attempts(max_attempts);
  request.mutable_settings()->mutable_back_off()->add_delays_ms(
      static_cast<std::uint32_t>(delay_ms));
  Ask(v1::Command::kConfigureGroup, request).value();
}

void Inspector::Fill(const v1::Message& message) {
  Pull("away", message.topic(), 0);
  v1::SendRequest request;
  *request.add_messages() = message;
  Await("the broker to be full", [&] {
    return KindOf(Ask(v1::Command::kSend, request).status()) == ErrorKind::kStorageFull;
  });
}

absl::StatusOr<v1::Reply> Inspector::Ask(v1::Command::RequestCase type,
                                         const google::protobuf::MessageLite& request) {
  return sdk::Call<absl::StatusOr<v1::Reply>>(session_, sdk::Request(type, request),
                                              [](const v1::Reply& reply) { return reply; });
}

}  // namespace escrow::conformance
