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
  runtime_.reset();
  ++options.log.seed;
  ESCROW_ASSIGN_OR_RETURN(runtime_,
                          runtime::Runtime::Recover({disk, index, *this, *this}, options, now_));
  runtime_->OpenSession(kSession, "fuzzer");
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
  for (v1::Command& command : *frame.mutable_commands()) runtime_->Execute(kSession, command);
  Settle();
}

void InlineBroker::Advance(core::Millis duration) {
  now_ = {now_.wall_ms + duration.count(), now_.steady + duration};
  runtime_->SetTime(now_);
  Settle();
}

void InlineBroker::EndInput() {
  runtime_->EndInput(kSession);
  Settle();
}

void InlineBroker::Settle() {
  while (true) {
    runtime_->StartDueChecks();
    runtime_->Step();
    if (jobs_.empty() && effects_.empty()) break;
    for (runtime::Job& job : std::exchange(jobs_, {})) {
      job.work();
      job.then();
    }
    for (core::Effect& effect : std::exchange(effects_, {})) {
      runtime_->Sent(kSession, effect.charged_bytes);
      if (auto* reply = std::get_if<v1::Reply>(&effect.message))
        replies.push_back(std::move(*reply));
    }
  }
  CHECK_EQ(runtime_->log_failure(), absl::OkStatus());
  CHECK_EQ(runtime_->index_failure(), absl::OkStatus());
}

}  // namespace escrow::fuzz
