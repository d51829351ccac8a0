#include "tests/fuzz/inline_broker.h"

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include "absl/strings/substitute.h"
#include "common/status_macros.h"

namespace escrow::fuzz {
namespace {

constexpr core::SessionId kSession{1};

}  // namespace

v1::ClientFrame FrameFromText(const std::string& commands) {
  v1::ClientFrame frame;
  CHECK(google::protobuf::TextFormat::ParseFromString("commands: [" + commands + "]", &frame));
  return frame;
}

InlineBroker::InlineBroker() {
  options.log = {.directory = "log", .segment_size = 512};
  options.checkpoint_every = 512;
  options.retention.age = std::chrono::hours(1);
}

absl::Status InlineBroker::Start() {
  ESCROW_RETURN_IF_ERROR(Recover());
  broker->OpenSession(kSession, "fuzzer", /*principal=*/nullptr);
  return absl::OkStatus();
}

void InlineBroker::Populate() {
  Execute(FrameFromText("{ register_producer { group: 'shop' max_checks_in_flight: 2 } }"));
  static const auto* const frames = new std::vector<v1::ClientFrame>([&] {
    std::vector<v1::ClientFrame> parsed;
    for (const char* commands : {
             "{ prepare { id: '$0-1' messages { topic: 't' body: 'pending' } } },"
             "{ prepare { id: '$0-2' messages { topic: 't' body: 'committed' keys: 'k' } } }",
             "{ decide { id: '$0-2' outcome: OUTCOME_COMMIT } },"
             "{ decide { id: '$0-3' outcome: OUTCOME_ROLLBACK } }",
             "{ send { retry_key: 'r' messages { topic: 't' body: 'plain' } } }",
             "{ pull { group: 'g' topic: 't' } }",
         }) {
      const std::string& producer = replies.front().register_producer().producer_id();
      parsed.push_back(FrameFromText(absl::Substitute(commands, producer)));
    }
    return parsed;
  }());
  for (const v1::ClientFrame& frame : *frames) Execute(frame);
  CHECK_EQ(replies.back().pull().deliveries_size(), 2);
}

void InlineBroker::Execute(v1::ClientFrame frame) {
  for (v1::Command& command : *frame.mutable_commands()) broker->Execute(kSession, command);
  SettleUnharmed();
}

void InlineBroker::Advance(core::Millis duration) {
  now = {now.wall_ms + duration.count(), now.steady + duration};
  SettleUnharmed();
}

void InlineBroker::EndInput() {
  broker->EndInput(kSession);
  SettleUnharmed();
}

void InlineBroker::OnEffect(core::Effect effect) {
  broker->Sent(kSession, effect.charged_bytes);
  if (auto* reply = std::get_if<v1::Reply>(&effect.message)) replies.push_back(std::move(*reply));
}

void InlineBroker::SettleUnharmed() {
  Settle();
  CHECK_EQ(broker->log_failure(), absl::OkStatus());
  CHECK_EQ(broker->failure(), absl::OkStatus());
}

}  // namespace escrow::fuzz
