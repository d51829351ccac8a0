// Telemetry: settings are answered, and a producer is asked about halves. The broker never ends a
// healthy stream, since most clients are slow to open another, and C# never does.
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "broker/api/rocketmq/grpc/calls.h"
#include "broker/api/rocketmq/grpc/message_codec.h"
#include "broker/api/rocketmq/grpc/settings.h"

namespace escrow::api::rocketmq {
namespace {

class TelemetryCall final : public ClientCall, private ClientChannel {
 public:
  explicit TelemetryCall(const MethodContext& method_context) : ClientCall(method_context) {
    method().source->AwaitStream(method(), context(), stream_, ArrivalTag());
  }

  // The settings of a consumer's group.
  void Receive(Effect&& effect) override {
    CompleteConsumerSettings(std::get<v1::Reply>(effect.message).configure_group().settings(),
                             *command_.mutable_settings());
    AnswerSettings(effect.charged_bytes);
  }

  void Flush() override {
    if (is_writing()) return;
    if (ending_) return stream_.Finish(*ending_, WriteTag(finished_));
    if (answer_) return Write(*std::exchange(answer_, std::nullopt));
    if (checks_.empty() || clients().Now().steady < started_up_at_) return;
    Write(std::move(checks_.front()));
    checks_.pop_front();
  }

  void Resume() override { Flush(); }
  void Drain() override { End(ShuttingDownStatus()); }
  // The stream goes on. Only a consumer's settings may have been waiting.
  void Sever(const std::string& reason) override {
    if (command_.settings().has_subscription()) End(SeveredStatus(reason));
  }
  void Revoke() override { End(RevokedStatus()); }

 private:
  struct Outgoing {
    grpc::ByteBuffer bytes;
    SessionId charged_to{};
    std::size_t charged_bytes = 0;
  };

  void AwaitNextCall() override { new TelemetryCall(method_context()); }

  void Begin() override {
    // Kept open, it would never carry a check, even once the key has been put right.
    if (!admitted().ok()) return End(admitted());
    if (sessions().is_draining()) return Drain();
    if (const grpc::Status counted = AdmitStream(); !counted.ok()) return End(counted);
    // A client that is refused still gets its settings, or it would reconnect for ever. Its other
    // calls tell it why.
    if (!FindClient(client_)) client_->channels.push_back(this);
    // Rust waits for the headers before it goes on.
    stream_.SendInitialMetadata(WriteTag(written_));
    Read();
  }

  void OnDone() override {
    Leave();
    clients().ReleaseCheckers(checkers_.size());
    checkers_.clear();
  }

  void Read() {
    command_ = {};
    sessions().Hold(session(), 0, /*is_new_work=*/false);
    stream_.Read(&incoming_, Tag(read_));
  }

  void OnRead(bool ok) {
    if (!ok || ending_) return End(grpc::Status::OK);
    const grpc::Status parsed = ParseAndHold(incoming_, command_, /*is_new_work=*/false);
    if (!parsed.ok()) return End(parsed);
    if (!command_.has_settings()) return Read();
    rmq::Settings& settings = *command_.mutable_settings();
    if (settings.has_subscription()) {
      v1::Command command;
      command.mutable_configure_group()->set_group(
          caller().NativeName(settings.subscription().group()));
      return service().Execute(session(), command);
    }
    if (settings.has_publishing()) {
      CompleteProducerSettings(settings);
      if (client_ != nullptr) RegisterProducer(settings);
    }
    AnswerSettings(0);
  }

  void RegisterProducer(const rmq::Settings& settings) {
    if (checks_in_flight_ == 0) started_up_at_ = clients().WakeAfterStartUp(session());
    checks_in_flight_ = ChecksInFlightFor(settings);
    for (const rmq::Resource& topic : settings.publishing().topics()) {
      clients().AddTopic(*client_, caller().Qualified(topic));
    }
    for (const auto& [name, topic] : client_->topics) EnsureChecker(topic);
  }

  // The next command is read once this answer has left.
  void AnswerSettings(std::size_t charged_bytes) {
    *command_.mutable_status() = StatusOf(rmq::OK);
    answer_ = {ToBuffer(command_), session(), charged_bytes};
    command_.Clear();
    Flush();
  }

  // A producer answers for its own topics only, so each has a producer group of its own.
  Checker* EnsureChecker(const Resource& topic) override {
    if (checks_in_flight_ == 0) return nullptr;
    const std::string name = topic.NativeName();
    Checker* checker = FindChecker(name);
    if (checker == nullptr) {
      if (!clients().AdmitChecker()) return nullptr;
      Checker::Channel channel{
          .send = std::bind_front(&TelemetryCall::SendCheck, this, topic),
          .resume_later = std::bind_front(&Clients::WakeAfterStartUp, &clients())};
      checker = &checkers_
                     .try_emplace(name, sessions(), caller(), caller().ProducerGroup(name),
                                  checks_in_flight_, std::move(channel))
                     .first->second;
    }
    checker->Register();
    return checker;
  }

  Checker* FindChecker(const std::string& native_topic) override {
    const auto found = checkers_.find(native_topic);
    return found == checkers_.end() ? nullptr : &found->second;
  }

  bool SendCheck(const Resource& topic, v1::Check& check, SessionId checker,
                 std::size_t charged_bytes) {
    if (check.messages().empty()) return false;
    rmq::TelemetryCommand command;
    command.mutable_status()->set_code(rmq::OK);
    auto& recover = *command.mutable_recover_orphaned_transaction_command();
    recover.set_transaction_id(check.id());
    Export(caller(), topic, *check.mutable_messages(0), *recover.mutable_message());
    if (IsTooLargeFor(caller(), command)) return false;
    checks_.push_back({ToBuffer(command), checker, charged_bytes});
    Flush();
    return true;
  }

  void Write(Outgoing outgoing) {
    stream_.Write(outgoing.bytes, WriteTag(written_));
    in_flight_ = std::move(outgoing);
  }

  void OnWritten(bool ok) {
    // Otherwise the stream is broken, and its end is on the way.
    if (!ok) return;
    OnWriteEnded();
    if (const std::optional<Outgoing> sent = std::exchange(in_flight_, std::nullopt)) {
      sessions().Sent(sent->charged_to, sent->charged_bytes);
      if (sent->charged_to == session() && !ending_) Read();
    }
    Flush();
  }

  void End(const grpc::Status& status) {
    if (ending_) return;
    ending_ = status;
    Leave();
    Flush();
  }

  void Leave() {
    for (auto& [topic, checker] : checkers_) checker.Unregister();
    if (client_ != nullptr) clients().OnChannelClosed(*std::exchange(client_, nullptr), *this);
  }

  RawStream stream_{&context()};
  grpc::ByteBuffer incoming_;
  rmq::TelemetryCommand command_;
  Client* client_ = nullptr;
  std::optional<grpc::Status> ending_;
  std::optional<Outgoing> answer_;
  std::optional<Outgoing> in_flight_;

  // 0 until its settings show it to be a producer.
  std::uint32_t checks_in_flight_ = 0;
  core::Deadline started_up_at_;
  // By native topic.
  std::map<std::string, Checker> checkers_;
  std::deque<Outgoing> checks_;

  Completion read_ = Handler([this](bool ok) { OnRead(ok); });
  Completion written_ = Handler([this](bool ok) { OnWritten(ok); });
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeTelemetry(const MethodContext& method_context) { new TelemetryCall(method_context); }

}  // namespace escrow::api::rocketmq
