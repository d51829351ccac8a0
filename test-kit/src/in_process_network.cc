#include "test-kit/src/in_process_network.h"

#include <glog/logging.h>

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

namespace escrow::testing {
namespace {

constexpr core::SessionId kOwnSession{1};
constexpr std::chrono::seconds kPatienceWithChecks(10);

class InProcessTransport final : public sdk::Transport {
 public:
  explicit InProcessTransport(std::shared_ptr<InProcessNetwork> network)
      : network_(std::move(network)) {}

  void Start(Turn turn) override {
    thread_ = std::thread([this, turn = std::move(turn)] {
      Event event = Event::kNone;
      while (const auto until = turn(event)) {
        event = mailbox_.Wait(*until, frame_);
        if (event == Event::kEnded) has_stream_ = false;
      }
    });
  }

  void Join() override { thread_.join(); }

  void Open(const std::string& /*address*/) override {
    has_stream_ = true;
    session_ = network_->Open(mailbox_);
    mailbox_.Post(Event::kOpened);
  }

  void Abort(std::string cause) override {
    if (!session_) return;
    end_cause_ = std::move(cause);
    network_->Close(*std::exchange(session_, std::nullopt));
    mailbox_.Post(Event::kEnded);
  }

  bool has_stream() const override { return has_stream_; }
  const std::string& end_cause() const override { return end_cause_; }
  bool writable() const override { return session_.has_value(); }

  void Write(std::string frame) override {
    v1::ClientFrame parsed;
    CHECK(parsed.ParseFromString(frame));
    if (session_) network_->Execute(*session_, parsed);
    // The end of a write is an event, after which the client writes what has gathered.
    mailbox_.Post(Event::kNone);
  }

  bool TakeFrame(google::protobuf::MessageLite& frame) override {
    return frame.ParseFromString(frame_);
  }
  std::vector<std::uint64_t> TakeLost() override { return mailbox_.TakeLost(); }

  void Wake() override { mailbox_.Post(Event::kWoken); }

 private:
  const std::shared_ptr<InProcessNetwork> network_;
  Mailbox mailbox_;
  std::optional<core::SessionId> session_;
  bool has_stream_ = false;
  std::string end_cause_;
  std::string frame_;
  std::thread thread_;
};

}  // namespace

InProcessNetwork::InProcessNetwork(const core::Config& config) {
  options.core = config;
  // The clock stands still until the test moves it, so a pull must not wait for its turn.
  options.catch_up.longest_wait = core::Millis(0);
  options.log.seed = std::random_device()();
  now.wall_ms =
      std::chrono::floor<core::Millis>(std::chrono::system_clock::now().time_since_epoch()).count();
  CHECK_EQ(Recover(), absl::OkStatus());
  broker->OpenSession(kOwnSession, "test", /*principal=*/nullptr);
  Settle();
}

std::unique_ptr<sdk::Transport> InProcessNetwork::NewTransport() {
  return std::make_unique<InProcessTransport>(shared_from_this());
}

core::SessionId InProcessNetwork::Open(Mailbox& mailbox) {
  const std::lock_guard lock(mutex_);
  const core::SessionId session{++sessions_opened_};
  clients_[session].mailbox = &mailbox;
  broker->OpenSession(session, "in-process", /*principal=*/nullptr);
  return session;
}

void InProcessNetwork::Execute(core::SessionId session, v1::ClientFrame& frame) {
  const std::lock_guard lock(mutex_);
  Client& client = clients_.at(session);
  for (v1::Command& command : *frame.mutable_commands()) {
    if (requests_to_drop_.extract(command.request_case())) {
      client.mailbox->PostLost(command.request_id());
      continue;
    }
    if (replies_to_drop_.extract(command.request_case()))
      client.replies_to_drop.insert(command.request_id());
    if (command.has_answer()) client.open_checks.erase(command.answer().id());
    broker->Execute(session, command);
  }
  Settle();
  answered_.notify_all();
}

void InProcessNetwork::Close(core::SessionId session) {
  const std::lock_guard lock(mutex_);
  clients_.erase(session);
  broker->CloseSession(session);
  Settle();
  answered_.notify_all();
}

void InProcessNetwork::OnEffect(core::Effect effect) {
  const auto found = clients_.find(effect.session);
  if (found == clients_.end() && effect.session != kOwnSession) return;
  broker->Sent(effect.session, effect.charged_bytes);
  auto* reply = std::get_if<v1::Reply>(&effect.message);
  if (effect.session == kOwnSession) return own_reply_.Swap(reply);

  Client& client = found->second;
  v1::ServerFrame frame;
  if (reply == nullptr) {
    frame.add_checks()->Swap(&std::get<v1::Check>(effect.message));
    client.open_checks.insert(frame.checks(0).id());
  } else if (client.replies_to_drop.erase(reply->request_id()) > 0) {
    return client.mailbox->PostLost(reply->request_id());
  } else {
    frame.add_replies()->Swap(reply);
  }
  client.mailbox->Post(Mailbox::Event::kFrame, frame.SerializeAsString());
}

v1::Reply InProcessNetwork::Ask(v1::Command command) {
  const std::lock_guard lock(mutex_);
  broker->Execute(kOwnSession, command);
  Settle();
  return std::exchange(own_reply_, {});
}

void InProcessNetwork::Advance(core::Millis duration) {
  std::unique_lock lock(mutex_);
  const core::Deadline end = now.steady + duration;
  for (AwaitAnswers(lock); now.steady < end; AwaitAnswers(lock)) StepToward(end);
}

void InProcessNetwork::AwaitAnswers(std::unique_lock<std::mutex>& lock) {
  answered_.wait_for(lock, kPatienceWithChecks, [this] {
    return std::ranges::all_of(
        clients_, [](const auto& client) { return client.second.open_checks.empty(); });
  });
  for (auto& [session, client] : clients_) client.open_checks.clear();
}

std::int64_t InProcessNetwork::now_ms() {
  const std::lock_guard lock(mutex_);
  return now.wall_ms;
}

void InProcessNetwork::DropRequest(Kind kind) {
  const std::lock_guard lock(mutex_);
  requests_to_drop_.insert(kind);
}

void InProcessNetwork::DropReply(Kind kind) {
  const std::lock_guard lock(mutex_);
  replies_to_drop_.insert(kind);
}

}  // namespace escrow::testing
