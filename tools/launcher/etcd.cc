#include "tools/launcher/etcd.h"

#include <stdexcept>
#include <utility>

namespace escrow::launcher {

namespace {

std::string NameOf(std::size_t member) { return "m" + std::to_string(member); }

}  // namespace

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

void Etcd::Erase() {
  for (Member& member : members_) member.process.reset();
  for (std::size_t i = 0; i < members_.size(); ++i)
    std::filesystem::remove_all(dir_.path() / NameOf(i));
}

void Etcd::Wipe() {
  Erase();
  Start();
}

void Etcd::Restore(const std::filesystem::path& snapshot) {
  Erase();
  for (std::size_t i = 0; i < members_.size(); ++i) {
    Command command = IdentityOf(i);
    command.insert(command.begin(), {"etcdctl", "snapshot", "restore", snapshot});
    const Process etcdctl(command);
    if (etcdctl.Wait() != 0) throw std::runtime_error("etcd was not restored:\n" + etcdctl.err());
  }
  Start();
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

Command Etcd::IdentityOf(std::size_t member) const {
  const auto peer_url_of = [&](std::size_t i) {
    return "http://" + members_[i].peer_port.address();
  };
  std::string all;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    all += (i == 0 ? "" : ",") + NameOf(i) + "=" + peer_url_of(i);
  }
  return {"--name=" + NameOf(member), "--data-dir=" + (dir_.path() / NameOf(member)).string(),
          "--initial-advertise-peer-urls=" + peer_url_of(member), "--initial-cluster=" + all};
}

Command Etcd::CommandOf(std::size_t member) const {
  const std::string client_url = ClientUrl(members_[member]);
  const Command identity = IdentityOf(member);
  Command command = options_.launcher;
  command.insert(
      command.end(),
      {"etcd", "--listen-client-urls=" + client_url, "--advertise-client-urls=" + client_url,
       "--listen-peer-urls=http://" + members_[member].peer_port.address()});
  command.insert(command.end(), identity.begin(), identity.end());
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  return command;
}

}  // namespace escrow::launcher
