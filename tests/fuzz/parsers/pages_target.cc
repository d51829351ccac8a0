// Every command that has a page token refuses any text as invalid, or goes on from it to a last
// page. A branch is found by no name but its Xid's or a transaction's id.
#include <glog/logging.h>

#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"
#include "broker/core/base/ids.h"
#include "common/utf8.h"
#include "tests/fuzz/inline_broker.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

using google::protobuf::FieldDescriptor;

constexpr std::size_t kMostPages = 20;

// The targets only read from it.
InlineBroker& BrokerWithPages() {
  static InlineBroker* const shared = [] {
    auto* broker = new InlineBroker;
    CHECK_EQ(broker->Start(), absl::OkStatus());
    broker->Populate();
    broker->Execute(FrameFromText(absl::Substitute(
        "{ prepare { id: '$0-4' messages { topic: 'u' keys: 'k' } } },"
        "{ create_group { group: 'h' topic: 't' } }, { create_topic { name: 'v' } },"
        "{ xa { id: '$0-5' verb: START xid { format_id: 1 global_id: 'g' qualifier: 'q' } } },"
        "{ xa { id: '$0-6' verb: START xid { format_id: 2 global_id: 'h' } } }",
        broker->replies.front().register_producer().producer_id())));
    for (const v1::Reply& reply : broker->replies) CHECK(!reply.has_error()) << reply.DebugString();
    return broker;
  }();
  return *shared;
}

v1::Reply Ask(const v1::Command& command) {
  InlineBroker& broker = BrokerWithPages();
  broker.replies.clear();
  v1::ClientFrame frame;
  *frame.add_commands() = command;
  broker.Execute(std::move(frame));
  CHECK_EQ(broker.replies.size(), 1U);
  return broker.replies.front();
}

v1::Reply AskForPage(const FieldDescriptor* call, const std::string& token) {
  v1::Command command;
  google::protobuf::Message* request = v1::Command::GetReflection()->MutableMessage(&command, call);
  const auto field = [&](const char* name) { return call->message_type()->FindFieldByName(name); };
  request->GetReflection()->SetString(request, field("page_token"), token);
  if (field("page_size") != nullptr)
    request->GetReflection()->SetUInt32(request, field("page_size"), 1);
  if (command.has_find_transactions()) command.mutable_find_transactions()->set_key("k");
  if (command.has_trace()) command.mutable_trace()->set_key_or_id("k");
  return Ask(command);
}

// Adds the tokens that the broker gives on the way.
void WalkPages(const FieldDescriptor* call, std::string token, std::vector<std::string>& given) {
  for (std::size_t page = 0; page == 0 || !token.empty(); ++page) {
    CHECK_LT(page, kMostPages) << call->name();
    const v1::Reply reply = AskForPage(call, token);
    if (reply.has_error()) {
      CHECK(page == 0 && !token.empty() && reply.error().code() == v1::Error::INVALID_ARGUMENT)
          << call->name() << ": " << reply.DebugString();
      return;
    }
    const google::protobuf::Message& response = v1::Reply::GetReflection()->GetMessage(
        reply, v1::Reply::descriptor()->FindFieldByName(call->name()));
    token = response.GetReflection()->GetString(
        response, response.GetDescriptor()->FindFieldByName("next_page_token"));
    if (!token.empty()) given.push_back(token);
  }
}

std::vector<std::string> WalkEveryList(const std::string& token) {
  std::vector<std::string> given;
  for (int i = 0; i < v1::Command::descriptor()->field_count(); ++i) {
    const FieldDescriptor* call = v1::Command::descriptor()->field(i);
    const google::protobuf::Descriptor* request = call->message_type();
    if (request != nullptr && request->FindFieldByName("page_token") != nullptr)
      WalkPages(call, token, given);
  }
  return given;
}

}  // namespace

void FuzzPages(absl::string_view input) {
  const std::string text(input);
  if (!IsUtf8(text)) return;  // Protobuf refuses the frame.
  WalkEveryList(text);

  v1::Command command;
  command.mutable_get_branch()->set_name(text);
  const bool is_found = Ask(command).has_get_branch();
  if (!core::MessageId::Parse(absl::AsciiStrToLower(text)))
    CHECK_EQ(is_found, text == "1:67:71" || text == "2:68:");
}

std::vector<std::string> PagesSeeds() {
  std::vector<std::string> seeds = WalkEveryList("");
  CHECK(!seeds.empty());
  seeds.insert(seeds.end(), {"1:67:71", "18446744073709551615"});
  return seeds;
}

}  // namespace escrow::fuzz
