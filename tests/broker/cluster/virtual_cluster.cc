#include "tests/broker/cluster/virtual_cluster.h"

#include <stdexcept>

namespace escrow::cluster {

using core::Millis;

VirtualCluster::VirtualCluster(runtime::RetentionOptions retention) : retention_(retention) {
  a.Start();
  Pass(std::chrono::seconds(1));
  v1::Command init;
  init.mutable_init_cluster();
  a.Ask(init, now_.steady + std::chrono::seconds(1));
  b.Start();
  c.Start();
  if (!PassUntil([&] { return roster().in_sync_size() == 3; }) || &leader() != &a)
    throw std::runtime_error("The cluster has not formed.");
  a.TimeToSend();
  Pass(std::chrono::seconds(1));
}

void VirtualCluster::Pass(Millis time) {
  for (const core::Deadline end = now_.steady + time; now_.steady < end;) {
    now_.steady += kTick;
    now_.wall_ms += kTick.count();
    for (const Packet& packet : std::exchange(in_flight_, {})) Carry(packet);
    for (Machine* machine : machines()) machine->Step();
  }
}

bool VirtualCluster::PassUntil(const std::function<bool()>& condition) {
  const core::Deadline end = now_.steady + std::chrono::seconds(20);
  while (!condition() && now_.steady < end) Pass(kTick);
  return condition();
}

void VirtualCluster::Carry(const Packet& packet) {
  const auto& [link, from, to, message] = packet;
  if (blocked_.contains({from, to})) broken_.emplace(link, from);
  if (broken_.contains({link, from})) return;
  if (message && message->has_greeting() && to->node_) to->links_[link] = from;
  if (to->links_.contains(link)) {
    to->inbox_.emplace_back(link, message);
  } else if (message) {
    in_flight_.push_back({link, to, from});
  }
}

void VirtualCluster::Cut(Machine& one, Machine& other) {
  Block(one, other);
  Block(other, one);
}

void VirtualCluster::Heal(Machine& one, Machine& other) {
  blocked_.erase({&one, &other});
  blocked_.erase({&other, &one});
}

void VirtualCluster::ResetLinks(Machine& one, Machine& other) {
  for (const auto& [self, peer] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    for (const auto& [link, end] : self->links_) {
      if (end == peer) self->inbox_.emplace_back(link, std::nullopt);
    }
  }
}

void VirtualCluster::Machine::StartOn(storage::FileSystem& files) {
  process_ = ++cluster_.last_id_;
  Options options = {.directory = "node", .name = name_, .address = name_};
  options.runtime.log.directory = "log";
  options.runtime.log.segment_size = 64 * kKiB;
  options.runtime.retention = cluster_.retention_;
  options.runtime.log.seed = process_;
  node_ = Node::Open({files, index_, *this, *this}, *this, *this, options, cluster_.now_).value();
}

void VirtualCluster::Machine::Kill() {
  while (!links_.empty()) Close(links_.begin()->first);
  jobs_.clear();
  node_.reset();
  jobs_.clear();
  inbox_.clear();
}

VirtualCluster::Files VirtualCluster::Machine::ReadDisk() {
  Files files;
  for (const std::string directory : {"node", "log"}) {
    for (const std::string& file : disk_.List(directory).value_or(std::vector<std::string>())) {
      const std::string path = absl::StrCat(directory, "/", file);
      files[path] = disk_.Content(path);
    }
  }
  return files;
}

void VirtualCluster::Machine::ReplaceDisk(const Files& files) {
  disk_ = testing::SimulatedDisk();
  index_.rows.clear();
  for (const auto& [path, content] : files) {
    if (!disk_.Open(path, storage::OpenMode::kCreateEmpty).value()->Write(0, content).ok())
      throw std::runtime_error("The disk cannot be written.");
  }
}

void VirtualCluster::Machine::Step() {
  if (!node_ || is_paused) return;
  node_->SetTime(cluster_.now_);
  for (runtime::Job& job : std::exchange(jobs_, {})) {
    job.work();
    job.then();
  }
  for (auto& [link, message] : std::exchange(inbox_, {})) {
    if (message && links_.contains(link)) node_->OnMessage(link, *message);
    if (!message && links_.erase(link) > 0) node_->OnLinkClosed(link, "the link has closed");
  }
  node_->Step();
  for (const absl::Status& failure : {node_->log_failure(), node_->failure()}) {
    if (!failure.ok()) throw std::runtime_error(failure.ToString());
  }
}

std::optional<v1::Reply> VirtualCluster::Machine::Ask(v1::Command command, core::Deadline end) {
  const SessionId session{++cluster_.last_id_};
  severed_ = false;
  reply_.reset();
  node_->OpenSession(session, "test", /*principal=*/nullptr);
  node_->Execute(session, command);
  do {
    cluster_.Pass(kTick);
  } while (!reply_ && !severed_ && cluster_.now_.steady < end);
  node_->CloseSession(session);
  return reply_;
}

Millis VirtualCluster::Machine::TimeToSend(Millis patience, const std::string& body) {
  v1::Command command;
  v1::Message& message = *command.mutable_send()->add_messages();
  message.set_topic("orders");
  message.set_body(body);
  const core::Deadline start = cluster_.now_.steady;
  while (cluster_.now_.steady < start + patience) {
    if (Ask(command, start + patience).value_or(v1::Reply()).has_send()) break;
  }
  return cluster_.now_.steady - start;
}

void VirtualCluster::Machine::Deliver(Effect&& effect) {
  reply_ = std::get<v1::Reply>(std::move(effect).message);
}

std::string VirtualCluster::Machine::Recover() {
  v1::Command command;
  command.mutable_init_cluster()->set_recover(true);
  const auto reply = Ask(std::move(command), cluster_.now_.steady + std::chrono::seconds(20));
  return reply ? reply->error().message() : "no reply";
}

std::string VirtualCluster::Machine::RemoveByForce(const std::string& node) {
  v1::Command command;
  command.mutable_remove_node()->set_name(node);
  command.mutable_remove_node()->set_force(true);
  const auto reply = Ask(std::move(command), cluster_.now_.steady + std::chrono::seconds(20));
  return reply ? reply->error().message() : "no reply";
}

absl::StatusOr<Registry::RosterSnapshot> VirtualCluster::Machine::Run(const EtcdRequest& request) {
  if (!reaches_etcd) return absl::UnavailableError("no answer");
  RosterSnapshot& etcd = cluster_.etcd_;
  std::uint64_t& holder = cluster_.lease_holder_;
  if (cluster_.now_.steady >= cluster_.lease_end_) holder = 0;
  etcd.applied = request.proposal && request.if_revision == etcd.revision;
  if (etcd.applied) {
    ++etcd.revision;
    etcd.roster = request.proposal.value_or(etcd.roster);
    if (request.lease == EtcdRequest::Lease::kTake) holder = process_;
  }
  if (holder == process_) {
    cluster_.lease_end_ = cluster_.now_.steady + kLease;
    if (request.lease == EtcdRequest::Lease::kGiveUp) holder = 0;
  }
  etcd.lease_held = holder != 0;
  return etcd;
}

LinkId VirtualCluster::Machine::Dial(const std::string& address) {
  const LinkId link{++cluster_.last_id_};
  links_[link] = &cluster_.MachineAt(address);
  return link;
}

void VirtualCluster::Machine::Send(LinkId link, peers::PeerMessage message) {
  if (links_.contains(link))
    cluster_.in_flight_.push_back({link, this, links_.at(link), std::move(message)});
}

void VirtualCluster::Machine::Close(LinkId link) {
  if (const auto open = links_.extract(link))
    cluster_.in_flight_.push_back({link, this, open.mapped()});
}

}  // namespace escrow::cluster
