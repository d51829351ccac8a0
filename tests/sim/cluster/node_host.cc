#include "tests/sim/cluster/node_host.h"

#include <glog/logging.h>

#include <algorithm>

#include "storage/offline/log_walk.h"
#include "tests/sim/state_dump.h"

namespace escrow::sim {
namespace {

constexpr const char* kDataDirectory = "node";

}  // namespace

NodeHost::NodeHost(World& world, Model& model, int rank, Etcd& etcd, PeerNetwork& peer_network)
    : Host(world, model, rank),
      etcd_(etcd),
      peer_network_(peer_network),
      clock_rate_(world.random.OneOf({100, 60, world.scenario.fastest_clock})) {
  peer_network.Plug(*this);
}

absl::StatusOr<std::unique_ptr<runtime::Engine>> NodeHost::Launch(runtime::Environment environment,
                                                                  const runtime::Options& options) {
  world().Trace("node ", name(), " starts");
  node_ = nullptr;
  process_id_ = options.log.seed;
  peer_network_.PowerOn(rank());
  if (is_single_broker) return Host::Launch(environment, options);
  auto opened = cluster::Node::Open(environment, *this, *this,
                                    {.runtime = options,
                                     .directory = kDataDirectory,
                                     .name = name(),
                                     .address = name(),
                                     .min_in_sync = world().scenario.min_in_sync,
                                     .replica_timeout = world().scenario.replica_timeout,
                                     .scrub = {.period = world().scenario.rots ? 3s : 24h}},
                                    moment());
  node_ = opened.ok() ? opened->get() : nullptr;
  return opened;
}

core::Moment NodeHost::moment() const {
  core::Moment moment = world().moment();
  moment.wall_ms += wall_offset_.count();
  moment.steady += (world().now() * clock_rate_ / 100) - world().now();
  return moment;
}

void NodeHost::SetWallClockBy(Millis change) {
  wall_offset_ += change;
  world().NoteJump(change);
}

void NodeHost::OnStepped() {
  const bool led = std::exchange(leads_, runtime() != nullptr);
  if (leads_) on_served(!led);
  is_state_compared_ &= leads_;
  if (leads_ && node() != nullptr && !is_state_compared_) CompareStateWithReplay();
}

// Once in a term, as soon as all that the leader has written is on its disk.
void NodeHost::CompareStateWithReplay() {
  const std::shared_ptr<storage::CommitLog>& log = runtime()->log();
  if (runtime()->commits().written() != log->tail().end) return;
  is_state_compared_ = true;
  testing::ModelStore no_index;
  const auto replayed =
      runtime::Replayer(log, no_index, {.log_id = log->id(), .covered = log->start()})
          .Finish(moment());
  // Damage to the disk is judged elsewhere.
  if (!replayed.ok()) return;
  world().Count("promoted state compared with a replay");
  if (world().is_tracing() && DumpState(*runtime()->machine()) != DumpState(*replayed->machine)) {
    world().Trace("its state:\n", DumpState(*runtime()->machine(), moment()));
    world().Trace("its log gives:\n", DumpState(*replayed->machine, moment()));
  }
  world().RequireRule(DumpState(*runtime()->machine()) == DumpState(*replayed->machine), "node ",
                      name(), " leads with another state than its log gives");
}

Millis NodeHost::OnExit() {
  Random& random = world().random;
  world().Trace("node ", name(), " has ended");
  closed_.clear();
  acked_.Clear();
  leads_ = false;
  return random.UpTo(world().stormy ? random.OneOf<Millis>({200ms, 200ms, 2s, 6s}) : 200ms);
}

void NodeHost::OnDown(bool lost_power) {
  // Otherwise the process died first, and the kernel closed its links.
  const bool is_silent = lost_power && world().stormy && world().random.Percent(75);
  world().Count(is_silent ? "silent machine" : "death that closes the links");
  is_silent ? peer_network_.PowerOff(rank()) : peer_network_.CloseAll(rank());
}

absl::StatusOr<NodeHost::RosterSnapshot> NodeHost::Run(const EtcdRequest& request) {
  absl::StatusOr<RosterSnapshot> snapshot = etcd_.Run(rank(), process_id_, request);
  if (!snapshot.ok()) hold_up_ = world().random.UpTo(1s);
  return snapshot;
}

LinkId NodeHost::Dial(const std::string& address) {
  return peer_network_.Dial(rank(), std::stoi(address));
}

// A process that is killed says no last words from its destructors.
void NodeHost::Send(LinkId link, PeerMessage message) {
  if (engine() == nullptr) return;
  if (message.has_greeting()) greeted_in_[link] = message.greeting().epoch();
  on_sent(message, greeted_in_[link]);
  if (message.has_ack()) {
    acked_.set_epoch(greeted_in_.at(link));
    acked_.set_end(message.ack().durable());
    LogPosition& most = most_acked_[acked_.epoch()];
    most = std::max(most, LogPosition{acked_.end()});
  }
  peer_network_.Send(rank(), link, std::move(message));
}

void NodeHost::Close(LinkId link) {
  closed_.insert(link);
  if (engine() != nullptr) peer_network_.Close(rank(), link);
}

void NodeHost::Receive(LinkId link, std::optional<PeerMessage> message) {
  if (node() == nullptr) return;
  if (message && message->has_greeting()) greeted_in_[link] = message->greeting().epoch();
  Later(0ms, [this, link, message = std::move(message)]() mutable {
    if (closed_.contains(link)) return;
    message ? node()->OnMessage(link, *message) : node()->OnLinkClosed(link, "the link has closed");
  });
}

std::uint64_t NodeHost::KnownRoster() {
  const auto identity =
      cluster::Identity::Load(disk(), {.directory = kDataDirectory, .name = name()});
  return identity.ok() ? identity->lineage().serial() : 0;
}

bool NodeHost::HasLog() {
  storage::WalkResult walk;
  const auto stop = [](const storage::Boundary& /*batch*/, const storage::Item& /*item*/) {
    return absl::CancelledError();
  };
  return absl::IsCancelled(
      storage::WalkLog(disk(), {.directory = world().scenario.broker.log.directory}, walk, stop));
}

void NodeHost::TakeBackup() {
  if (KnownRoster() == 0) return;
  backup_ = {.index = index().rows};
  for (const std::string& directory :
       {std::string(kDataDirectory), world().scenario.broker.log.directory}) {
    const std::vector<std::string> names = *disk().List(directory);
    for (const std::string& file : names) {
      const std::string path = absl::StrCat(directory, "/", file);
      backup_.files[path] = disk().Content(path);
    }
  }
}

void NodeHost::ReplaceDisk(const Image& image) {
  Crash();
  ++disks_replaced_;
  disk() = testing::SimulatedDisk(world().random.Next());
  for (const auto& [path, content] : image.files) {
    const auto file = *disk().Open(path, storage::OpenMode::kCreateEmpty);
    CHECK(file->Write(0, content).ok());
  }
  // With this, all that was written survives.
  disk().CutPower(1);
  index().rows = image.index;
  ForgetOldIndex();
}

}  // namespace escrow::sim
