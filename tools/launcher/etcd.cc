#include "tools/launcher/etcd.h"

#include <stdexcept>
#include <utility>

namespace escrow::launcher {

Etcd::Etcd(EtcdOptions options)
    : options_(std::move(options)), dir_(options_.parent), members_(options_.members) {
  Start();
}

void Etcd::Start() {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].process) continue;
    members_[i].process.emplace(CommandOf(i), ProcessOptions{.own_process_group = true});
  }
  for (const Member& member : members_) {
    const Process& process = *member.process;
    const auto serves = [&] {
      return process.err().find("ready to serve client requests") != std::string::npos;
    };
    if (!WaitUntil([&] { return serves() || !process.running(); }) || !serves()) {
      throw std::runtime_error("etcd did not start; is etcd-server installed?\n" + log());
    }
  }
}

void Etcd::Signal(int signal, std::size_t member) const {
  members_.at(member).process.value().Signal(signal);
}

std::string Etcd::endpoints() const {
  std::string urls;
  for (const Member& member : members_) urls += (urls.empty() ? "" : ",") + ClientUrl(member);
  return urls;
}

std::string Etcd::log() const {
  std::string text;
  for (const Member& member : members_) {
    if (member.process) text += Tail(member.process->err());
  }
  return text;
}

std::string Etcd::ClientUrl(const Member& member) const {
  return (options_.uses_tls ? "https://" : "http://") + options_.host + ":" +
         PortNumberOf(member.client_port.address());
}

Command Etcd::CommandOf(std::size_t member) const {
  const auto name_of = [](std::size_t i) { return "m" + std::to_string(i); };
  const auto peer_url_of = [&](std::size_t i) {
    return "http://" + members_[i].peer_port.address();
  };
  std::string all;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    all += (i == 0 ? "" : ",") + name_of(i) + "=" + peer_url_of(i);
  }
  const std::string name = name_of(member);
  const std::string peer_url = peer_url_of(member);
  const std::string client_url = ClientUrl(members_[member]);
  Command command = options_.launcher;
  command.insert(command.end(),
                 {"etcd", "--name=" + name, "--data-dir=" + (dir_.path() / name).string(),
                  "--listen-client-urls=" + client_url, "--advertise-client-urls=" + client_url,
                  "--listen-peer-urls=" + peer_url, "--initial-advertise-peer-urls=" + peer_url,
                  "--initial-cluster=" + all});
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  return command;
}

}  // namespace escrow::launcher
