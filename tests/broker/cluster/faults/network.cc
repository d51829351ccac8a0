#include "tests/broker/cluster/faults/network.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdlib>
#include <cstring>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "common/status_macros.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

std::vector<std::string> Ip() { return {"ip", "-batch", "-"}; }
std::vector<std::string> Nft() { return {"nft", "-f", "-"}; }

constexpr const char* kEmptyFilter =
    "add table ip faults\n"
    "add chain ip faults input { type filter hook input priority 0; }\n"
    "flush chain ip faults input\n";

// The clients' is the bridge's first, which connections from the test's namespace come from.
std::string AddressOf(std::size_t host) {
  return absl::StrCat("10.77.0.", Network::kClients - host + 1);
}

absl::Status LeaveMachinesNetwork() {
  if (::unshare(CLONE_NEWNET) == 0) return absl::OkStatus();
  const std::string user = absl::StrCat("0 ", ::geteuid(), " 1");
  const std::string group = absl::StrCat("0 ", ::getegid(), " 1");
  // A system may grant a user namespace and no rights in it, and there is no way back out.
  const ProcessResult trial =
      RunProcess({"unshare", "--map-root-user", "--net", "ip", "link", "set", "lo", "up"});
  if (trial.exit_code != 0)
    return absl::PermissionDeniedError(absl::StripAsciiWhitespace(trial.err));
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
    return absl::PermissionDeniedError(absl::StrCat("unshare: ", std::strerror(errno)));
  }
  WriteFile("/proc/self/setgroups", "deny");
  WriteFile("/proc/self/uid_map", user);
  WriteFile("/proc/self/gid_map", group);
  return absl::OkStatus();
}

Descriptor NewNamespace() {
  const auto enter_and_hold = [] {
    OrThrow(::unshare(CLONE_NEWNET), "unshare");
    return Descriptor(OrThrow(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open"));
  };
  return std::async(std::launch::async, enter_and_hold).get();
}

}  // namespace

absl::Status Network::Build() {
  const char* path = std::getenv("PATH");
  ::setenv("PATH", absl::StrCat(path != nullptr ? path : "/usr/bin", ":/usr/sbin").c_str(), 1);
  for (const char* tool : {"ip", "nft"}) {
    if (RunProcess({tool, "-V"}).exit_code == 127) {
      throw std::runtime_error("Install iproute2 and nftables.");
    }
  }
  ESCROW_RETURN_IF_ERROR(LeaveMachinesNetwork());
  ESCROW_RETURN_IF_ERROR(Configure(kClients, Ip(),
                                   absl::Substitute("link set lo up\n"
                                                    "link add hub type bridge\n"
                                                    "address add $0/24 dev hub\n"
                                                    "address add $1/24 dev hub\n"
                                                    "link set hub up\n",
                                                    AddressOf(kClients), AddressOf(kEtcd))));
  for (std::size_t node = 0; node < kNodes; ++node) ESCROW_RETURN_IF_ERROR(AddNode(node));
  return Configure(kClients, Nft(), kEmptyFilter);
}

absl::Status Network::AddNode(std::size_t node) {
  namespaces_.push_back(NewNamespace());
  ESCROW_RETURN_IF_ERROR(
      Configure(kClients, Ip(),
                absl::Substitute("link add node$0 type veth peer name uplink netns $1\n"
                                 "link set node$0 master hub up\n",
                                 node, PathOf(node))));
  ESCROW_RETURN_IF_ERROR(Configure(node, Ip(),
                                   absl::Substitute("link set lo up\n"
                                                    "address add $0/24 dev uplink\n"
                                                    "link set uplink up\n",
                                                    AddressOf(node))));
  return Configure(node, Nft(), kEmptyFilter);
}

std::string Network::PathOf(std::size_t node) const {
  return absl::StrCat("/proc/", ::getpid(), "/fd/", namespaces_.at(node).get());
}

absl::Status Network::Configure(std::size_t host, std::vector<std::string> tool,
                                const std::string& commands) const {
  if (host < kNodes) tool.insert(tool.begin(), {"nsenter", "--net=" + PathOf(host)});
  const ProcessResult result = RunProcess(std::move(tool), {.input = commands});
  return result.exit_code == 0
             ? absl::OkStatus()
             : absl::PermissionDeniedError(absl::StripAsciiWhitespace(result.err));
}

void Network::Place(ClusterOptions& options) const {
  options.etcd.host = AddressOf(kEtcd);
  options.place = [this](std::size_t node) {
    return Placement{.launcher = {"nsenter", "--net=" + PathOf(node)},
                     .address = AddressOf(node) + ":8081",
                     .flags = {"--allow-anonymous"}};
  };
}

void Network::Cut(std::size_t from, std::size_t to) const {
  const std::string rule = absl::Substitute(
      "add rule ip faults input ip saddr $0 ip daddr $1 drop\n", AddressOf(from), AddressOf(to));
  EXPECT_EQ(Configure(to, Nft(), rule), absl::OkStatus());
}

void Network::Heal() const {
  for (std::size_t host = 0; host <= kEtcd; ++host) {
    EXPECT_EQ(Configure(host, Nft(), kEmptyFilter), absl::OkStatus());
  }
}

}  // namespace escrow::testing
