// RocketMQ's own name server and broker.
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"
#include "tools/bench/compare/classic/contenders.h"
#include "tools/launcher/loopback.h"

namespace escrow::bench {
namespace {

// The network namespace is the run's own, so its ports are free. These are below those that the
// kernel hands out, and the broker also takes the one that is 2 below its own.
struct RocketMqPorts {
  explicit RocketMqPorts(Flush flush) : name_server(flush == Flush::kSync ? 9876 : 9976) {}

  int name_server;
  int broker = name_server + 10;
  int replication = broker + 1;
};

class RocketMq final : public Contender {
 public:
  RocketMq(const CompareOptions& options, JavaLoad& load, Flush flush)
      : options_(options), java_(load), flush_(flush), ports_(flush) {}

  Label label() const override {
    if (flush_ == Flush::kAsync) {
      return {"rocketmq-async", "RocketMQ, not synced",
              "is a name server and a broker with a heap of 2 GiB and the default settings, which "
              "include `ASYNC_FLUSH`: a power cut can lose halves that it has acknowledged."};
    }
    return {"rocketmq-sync", "RocketMQ, synced",
            "is a name server and a broker with a heap of 2 GiB, `flushDiskType=SYNC_FLUSH`, and "
            "otherwise the default settings."};
  }

  bool Takes(const Workload& workload) const override { return workload.java; }

  absl::StatusOr<std::string> Start() override {
    ESCROW_RETURN_IF_ERROR(CheckOnlyLoopback());
    ESCROW_ASSIGN_OR_RETURN(const std::string version, Version());
    home_.emplace(options_.directory);
    ESCROW_RETURN_IF_ERROR(Serve(name_server_, "org.apache.rocketmq.namesrv.NamesrvStartup", "256m",
                                 absl::StrCat("listenPort=", ports_.name_server, "\n")));
    ESCROW_RETURN_IF_ERROR(
        Serve(broker_, "org.apache.rocketmq.broker.BrokerStartup", "2g", BrokerSettings()));
    ESCROW_RETURN_IF_ERROR(java_.WarmUp(name_server(), &*broker_));
    FinishWriting();
    return "RocketMQ " + version;
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    absl::StatusOr<Report> report = java_.Measure(name_server(), &*broker_, workload, duration);
    FinishWriting();
    return report;
  }

 private:
  std::string name_server() const { return absl::StrCat("127.0.0.1:", ports_.name_server); }

  absl::StatusOr<std::string> Version() const {
    for (const auto& jar : std::filesystem::directory_iterator(options_.rocketmq_jars)) {
      const std::string name = jar.path().stem();
      absl::string_view version = name;
      if (absl::ConsumePrefix(&version, "rocketmq-broker-")) return std::string(version);
    }
    return absl::InvalidArgumentError("--rocketmq-jars has no rocketmq-broker");
  }

  // Its files go below the JVM's home.
  std::string BrokerSettings() const {
    return absl::StrCat(
        "brokerName=bench\nbrokerIP1=127.0.0.1\nbrokerIP2=127.0.0.1\nnamesrvAddr=", name_server(),
        "\nlistenPort=", ports_.broker, "\nhaListenPort=", ports_.replication,
        "\nflushDiskType=", flush_ == Flush::kSync ? "SYNC_FLUSH" : "ASYNC_FLUSH", "\n");
  }

  absl::Status Serve(std::optional<Jvm>& server, const std::string& program,
                     const std::string& heap, const std::string& settings) const {
    const std::filesystem::path& home = home_->path();
    const std::string file = program + ".properties";
    launcher::WriteFile(home / file, "bindAddress=127.0.0.1\n" + settings);
    server.emplace(options_.rocketmq_jars, home,
                   launcher::Command{"-Xms" + heap, "-Xmx" + heap, "-XX:MaxDirectMemorySize=1g",
                                     "-XX:+UseG1GC", "--add-opens=java.base/java.nio=ALL-UNNAMED",
                                     "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
                                     "--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
                                     "-Drocketmq.home.dir=" + home.string(), program, "-c", file});
    return server->Await([&] { return server->out().find("boot success") != std::string::npos; },
                         2 * launcher::kPatience);
  }

  // So that what it has not synced is not written during another's turn.
  void FinishWriting() const {
    const launcher::Descriptor home(::open(home_->path().c_str(), O_RDONLY | O_CLOEXEC));
    ::syncfs(home.get());
  }

  const CompareOptions& options_;
  JavaLoad& java_;
  const Flush flush_;
  const RocketMqPorts ports_;
  std::optional<launcher::TempDir> home_;
  std::optional<Jvm> name_server_;
  std::optional<Jvm> broker_;
};

}  // namespace

std::unique_ptr<Contender> NewRocketMq(const CompareOptions& options, JavaLoad& load, Flush flush) {
  return std::make_unique<RocketMq>(options, load, flush);
}

absl::Status CheckOnlyLoopback() {
  ifaddrs* interfaces = nullptr;
  if (::getifaddrs(&interfaces) != 0) return absl::ErrnoToStatus(errno, "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(interfaces, ::freeifaddrs);
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if ((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("RocketMQ's broker would listen on the interface ", each->ifa_name,
                     "; run tools/compare.sh, which makes a network namespace for it"));
  }
  return absl::OkStatus();
}

}  // namespace escrow::bench
