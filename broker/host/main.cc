#include <glog/logging.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "broker/host/cluster/validation.h"
#include "broker/host/config/flags.h"
#include "broker/host/monitor/http.h"
#include "broker/host/net/listener.h"
#include "broker/host/os/service_manager.h"
#include "broker/host/os/standard_streams.h"
#include "broker/host/os/stop_signal.h"
#include "broker/host/server.h"
#include "common/status_macros.h"
#include "storage/data_directory.h"

namespace escrow::host {
namespace {

// For Clang, only this spelling gives the type that glog asks for.
__attribute__((noreturn)) void FlushAndAbort() {
  FlushStandardError();
  std::abort();
}

void PrepareProcess(const char* program) {
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(program);
  google::InstallFailureSignalHandler();
  google::InstallFailureWriter(WriteCrashReport);
  google::InstallFailureFunction(FlushAndAbort);
  HoldReloadSignal();
  WatchStopSignals();
  QueueStandardError();
  // Debian builds Abseil with this on, and gRPC pays for it at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

// Takes as many descriptors as the system allows, and leaves clients those that the broker can
// spare.
absl::Status FitToDescriptors(ClientLimits& limits) {
  constexpr rlim_t kFewest = 512;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  ::getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur < kFewest) {
    return absl::InvalidArgumentError(absl::StrCat("the broker may open only ", files.rlim_cur,
                                                   " files, and needs ", kFewest,
                                                   " or more; raise `ulimit -n`"));
  }
  const rlim_t room = files.rlim_cur - ClientLimits::kOwnDescriptors - ClientLimits::kSpareSockets;
  if (room < limits.connections) {
    LOG(WARNING) << "Lowering --max-connections to " << room << ", since the broker may open only "
                 << files.rlim_cur << " files; raise `ulimit -n` for more";
    limits.connections = room;
  }
  return absl::OkStatus();
}

std::uint64_t FreshSeed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

absl::Status CheckDataDir(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status found = std::filesystem::status(path, error);
  if (error != std::errc::not_a_directory && (!exists(found) || is_directory(found)))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      path + " is a file, or lies below one; choose a data directory that this user can write");
}

absl::Status CheckSettings(const Settings& settings) {
  if (!Address::Parse(settings.listen))
    return absl::InvalidArgumentError("write --listen HOST:PORT, such as 127.0.0.1:8081");
  ESCROW_RETURN_IF_ERROR(CheckDataDir(settings.data_dir));
  ESCROW_RETURN_IF_ERROR(CheckAccess(settings.access, settings.listen));
  ESCROW_RETURN_IF_ERROR(CheckClientAddress(settings));
  return CheckCluster(settings);
}

absl::Status ReportSettings(const Settings& settings) {
  std::cout << "# The configuration is valid. All else has its default.\n"
            << settings.report.value_or("");
  return absl::OkStatus();
}

absl::Status BelongsToCluster(const std::string& data_dir) {
  return absl::InvalidArgumentError(data_dir +
                                    " belongs to a node of a cluster, and may lack what the "
                                    "others have confirmed; give --etcd and "
                                    "--node. To run it alone for good, stop all nodes, and "
                                    "delete the file CLUSTER of the one that led last");
}

absl::Status RunBroker(Settings settings) {
  ESCROW_RETURN_IF_ERROR(FitToDescriptors(settings.clients));
  settings.runtime.core.max_waiting_pull_bytes = settings.clients.pull_memory();
  ESCROW_ASSIGN_OR_RETURN(const auto directory, storage::DataDirectory::Open(settings.data_dir));
  if (directory->IsOfCluster() && !settings.cluster.is_on())
    return BelongsToCluster(settings.data_dir);
  ESCROW_ASSIGN_OR_RETURN(const auto listener, Listener::Bind(settings.listen));
  ESCROW_ASSIGN_OR_RETURN(const auto access, Access::Open(settings));
  LOG(INFO) << "Escrow " << ESCROW_VERSION << " is opening " << settings.data_dir;
  Monitor monitor(/*of_node=*/settings.cluster.is_on());
  std::unique_ptr<MonitorPort> monitor_port;
  if (settings.metrics_listen) {
    ESCROW_ASSIGN_OR_RETURN(monitor_port,
                            MonitorPort::Open(*settings.metrics_listen, monitor, *access));
  }
  ESCROW_ASSIGN_OR_RETURN(const auto index_store, storage::OpenLevelDb(directory->index_path()));
  settings.runtime.log.directory = directory->log_path();
  std::once_flag announced;
  const auto on_ready = [&] {
    LOG(INFO) << "Serving " << settings.data_dir << " on " << listener->address();
    std::call_once(announced, [&] {
      PrintInBackground("ready on " + listener->address() + "\n");
      NotifyServiceManager("READY=1");
    });
  };
  while (true) {
    settings.runtime.log.seed = FreshSeed();
    ESCROW_ASSIGN_OR_RETURN(const ExitReason reason,
                            Serve(*listener, *index_store, settings, *access, monitor, on_ready));
    if (reason == ExitReason::kStopped) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(index_store->Clear());
  }
}

absl::Status Run(const Settings& settings) {
  // Whatever is wrong with a file that a setting names, it is the setting that is wrong.
  if (const absl::Status checked = CheckSettings(settings); !checked.ok())
    return absl::InvalidArgumentError(checked.message());
  return settings.report ? ReportSettings(settings) : RunBroker(settings);
}

// 2 tells a service manager that only a change of the configuration can help, and no restart.
int ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return 0;
  return absl::IsInvalidArgument(status) || absl::IsPermissionDenied(status) ? 2 : 1;
}

}  // namespace
}  // namespace escrow::host

int main(int argc, char** argv) {
  auto parsed = escrow::host::ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  escrow::host::PrepareProcess(argv[0]);
  const absl::Status status = escrow::host::Run(std::get<0>(parsed));
  if (!status.ok())
    std::fputs(absl::StrCat("escrow-broker: ", status.message(), "\n").c_str(), stderr);
  if (absl::IsDataLoss(status)) {
    std::fputs(
        "`escrowctl log verify` lists the damage, and `escrowctl log repair` is the way on.\n",
        stderr);
  }
  escrow::host::FlushStandardError();
  return escrow::host::ExitCodeOf(status);
}
