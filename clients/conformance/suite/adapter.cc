#include "clients/conformance/suite/adapter.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "clients/conformance/suite/settings.h"

namespace escrow::conformance {

Reply Reply::OrThrow() const {
  if (!ok()) throw std::runtime_error("the adapter replied " + fields.dump());
  return *this;
}

std::ostream& operator<<(std::ostream& stream, const Reply& reply) {
  return stream << reply.fields.dump();
}

void Hold::Resume(const std::string& then, std::int64_t delay_ms, const std::string& reason) const {
  Json command = {{"op", "resume"}, {"token", event.at("token")}};
  if (event.contains("message")) {
    command.update({{"then", then}, {"delay_ms", delay_ms}, {"reason", reason}});
  }
  adapter->Run(command).OrThrow();
}

bool Call::answered() const {
  adapter_->Read();
  return adapter_->exchanges_.at(ref_).reply.has_value();
}

Reply Call::Wait() const {
  const Adapter::Exchange& exchange = adapter_->exchanges_.at(ref_);
  Await("the reply to `" + exchange.op + "`", [this] { return answered(); });
  return *exchange.reply;
}

std::optional<Hold> Call::TryNextHold() const {
  adapter_->Read();
  Adapter::Exchange& exchange = adapter_->exchanges_.at(ref_);
  if (exchange.events.empty()) {
    if (exchange.reply) exchange.reply->OrThrow();
    return std::nullopt;
  }
  Hold hold{.adapter = adapter_, .event = std::move(exchange.events.front())};
  exchange.events.pop_front();
  return hold;
}

Hold Call::NextHold() const {
  std::optional<Hold> hold;
  Await("a hold from `" + adapter_->exchanges_.at(ref_).op + "`",
        [&] { return (hold = TryNextHold()).has_value(); });
  return *hold;
}

void Adapter::Start() {
  const std::string in = dir_.path() / "in";
  const std::string out = dir_.path() / "out";
  for (const std::string& path : {in, out}) std::filesystem::remove(path);
  testing::OrThrow(::mkfifo(in.c_str(), 0600), "mkfifo");
  testing::WriteFile(out, "");
  output_ = std::ifstream(out);

  testing::ProcessOptions options{.environment = {{"no_proxy", ""}, {"NO_PROXY", ""}},
                                  .own_process_group = true};
  for (const char* name : {"grpc_proxy", "http_proxy", "https_proxy", "HTTPS_PROXY"}) {
    options.environment[name] = "http://" + no_proxy_.address();
  }
  process_.emplace(Texts{"sh", "-c", R"(exec <"$1" >"$2"; eval "exec $0")", command_, in, out},
                   options);
  input_ = testing::Descriptor(testing::OrThrow(::open(in.c_str(), O_WRONLY | O_CLOEXEC), "open"));
  databases_.reset();
  Await("the adapter's first line", [this] {
    Read();
    return databases_.has_value();
  });
}

void Adapter::Kill() {
  if (!started()) return;
  ::kill(-process_->pid(), SIGKILL);
  process_->Wait();
  earlier_log_ += process_->err();
  process_.reset();
  input_ = {};
  partial_line_.clear();
  exchanges_.clear();
  open_clients_.clear();
  open_tokens_.clear();
}

void Adapter::Stop() {
  if (!started()) return;
  input_ = {};
  Await("the adapter to exit at the end of its input", [this] { return !process_->running(); });
  const int exit_code = process_->Wait();
  Kill();
  if (exit_code == 0) return;
  throw std::runtime_error("the adapter exited with " + std::to_string(exit_code) + ":\n" +
                           launcher::Tail(earlier_log_));
}

void Adapter::Reset() {
  const auto all_are_answered = [this] {
    Read();
    while (!open_tokens_.empty()) {
      Begin({{"op", "resume"},
             {"token", *open_tokens_.begin()},
             {"then", "retry"},
             {"delay_ms", kHourMs}});
    }
    return std::ranges::all_of(exchanges_, [](const auto& each) { return !!each.second.reply; });
  };
  if (started()) {
    Await("the replies to the case's last commands", all_are_answered);
    while (!open_clients_.empty()) Begin({{"op", "close"}, {"client", *open_clients_.begin()}});
    Await("the case's clients to close", all_are_answered);
    exchanges_.clear();
  }
  log_begin_ += log().size();
}

bool Adapter::Supports(Dialect dialect) const {
  const char* name = dialect == Dialect::kPostgres ? "postgresql"
                     : dialect == Dialect::kMySql  ? "mysql"
                                                   : "sqlite";
  return std::ranges::count(databases_.value(), name) > 0;
}

Call Adapter::Begin(Json command) {
  command["ref"] = ++last_ref_;
  Exchange& exchange = exchanges_[last_ref_];
  exchange = {.op = command.at("op"), .client = command.value("client", "")};
  if (exchange.op == "close") open_clients_.erase(exchange.client);
  if (exchange.op == "resume") open_tokens_.erase(command.at("token"));
  const std::string line = command.dump() + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    rest.remove_prefix(testing::OrThrow(::write(input_.get(), rest.data(), rest.size()),
                                        "writing to the adapter"));
  }
  return {*this, last_ref_};
}

std::string Adapter::log() const {
  return (earlier_log_ + (started() ? process_->err() : "")).substr(log_begin_);
}

void Adapter::Read() {
  const bool was_running = process_.value().running();
  for (std::string text; std::getline(output_, text);) {
    partial_line_ += text;
    if (!output_.eof()) Take(std::exchange(partial_line_, {}));
  }
  output_.clear();
  if (!was_running) throw std::runtime_error("the adapter has ended:\n" + launcher::Tail(log()));
}

void Adapter::Take(const std::string& line) {
  const Json parsed = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!databases_ && parsed.contains("databases")) {
    databases_ = parsed["databases"].get<Texts>();
    return;
  }
  const auto found = parsed.contains("ref") ? exchanges_.find(parsed["ref"]) : exchanges_.end();
  if (found == exchanges_.end()) {
    throw std::runtime_error("the adapter wrote a line for no command: " + line.substr(0, 500));
  }
  Exchange& exchange = found->second;
  Json fields = With(Json::object(), parsed);
  if (!fields.contains("outcome")) {
    open_tokens_.insert(fields.at("token"));
    exchange.events.push_back(std::move(fields));
    return;
  }
  exchange.reply = Reply{.fields = std::move(fields)};
  const bool opens = exchange.op == "open" || exchange.op == "subscribe";
  if (opens && exchange.reply->ok()) open_clients_.insert(exchange.client);
}

}  // namespace escrow::conformance
