#include "tests/sim/scenario.h"

#include "absl/strings/str_cat.h"

namespace escrow::sim {
namespace {

runtime::Options DrawBrokerOptions(Random& random) {
  runtime::Options options;
  options.log.directory = "log";
  options.log.segment_size = random.OneOf({2, 4, 16}) * kKiB;
  options.retention.size = random.OneOf({0, 4, 8, 16}) * options.log.segment_size;
  options.retention.age = random.OneOf<Millis>({500ms, 2s, 30s, 72h});
  options.retention.disk_reserve = 64 * kKiB;
  options.checkpoint_every = random.OneOf({1, 8, 1024}) * kKiB;
  options.index_period = random.OneOf<Millis>({20ms, 1s, 10s});
  // Scaled down as the log is, so that pulls wait for their turn.
  options.catch_up = {
      .distance = options.log.segment_size / 2, .bytes_per_ms = 16, .busy_per_message = 50ms};

  core::Config& config = options.core;
  config.check_after = random.OneOf<Millis>({20ms, 500ms, 6s});
  config.check_interval = random.OneOf<Millis>({300ms, 1s});
  config.check_interval_max = 2s;
  config.check_timeout = random.OneOf<Millis>({100ms, 1s});
  config.max_checks = random.OneOf({1, 3, 15});
  config.roll_back_when_exhausted = random.Percent(10);
  config.rollback_grace = 90s;
  if (random.Percent(10)) config.max_pending_per_group = 8;
  if (random.Percent(10)) config.max_unacked_per_subscription = 4;
  if (random.Percent(10)) config.max_waiting_bytes_per_subscription = 1;
  if (random.Percent(30)) config.filter_memory = 3s;
  if (random.Percent(30)) config.max_filter_jobs = 1;
  return options;
}

void DrawCluster(Random& random, int nodes, Scenario& scenario) {
  scenario.nodes = nodes;
  scenario.min_in_sync = random.OneOf({2, 2, 2, 2, 1, 3});
  // Drifting clocks and a leap must not be enough to drop a follower.
  scenario.replica_timeout = random.OneOf<Millis>({900ms, 2s});
  scenario.disk_capacity = kRoomyDisk;
  // Elections take seconds.
  scenario.prelude = random.OneOf<Millis>({0s, 20s});
  scenario.storm = scenario.prelude + 30s;
  // The log has to hold the state that so long a storm leaves.
  scenario.broker.log.segment_size = random.OneOf({6, 16}) * kKiB;
  scenario.broker.retention.size = random.OneOf({0, 0, 6, 8}) * scenario.broker.log.segment_size;
  scenario.removes_nodes = random.Percent(25);
  scenario.loses_etcd = random.Percent(25);
  scenario.rots = random.Percent(15);
  scenario.begins_as_single_broker = random.Percent(20);
  scenario.has_a_small_disk = random.Percent(15);
  // It has to last through all the decisions and acks of so long a storm.
  if (scenario.has_a_small_disk) scenario.broker.retention.disk_reserve = 256 * kKiB;
  scenario.ambushes = random.OneOf({0, 10, 30});
  scenario.between_faults = random.OneOf<Millis>({700ms, 2s, 4s});
  scenario.between_sends *= 2;
  scenario.failing_starts = 10;
  scenario.fastest_clock = random.OneOf({100, 160});
  scenario.failing_etcd_requests = random.OneOf({0, 5, 25});
}

}  // namespace

Scenario Scenario::Draw(Random& random, int nodes) {
  Scenario scenario{.broker = DrawBrokerOptions(random)};
  if (scenario.broker.retention.age < 1min && random.Percent(25)) {
    scenario.disk_capacity = scenario.broker.retention.disk_reserve + (32 * kKiB);
  }
  scenario.job_time = random.OneOf<Millis>({1ms, 10ms, 50ms});
  scenario.latency = random.OneOf<Millis>({1ms, 20ms});
  scenario.between_sends = random.OneOf<Millis>({250ms, 600ms});
  scenario.between_faults = random.OneOf<Millis>({400ms, 1500ms, 5s});
  scenario.body_size = random.OneOf({16, 400, 1500});
  scenario.network_faults = random.OneOf({0, 1, 5});
  scenario.client_lapses = random.OneOf({0, 3, 20});
  scenario.forced_decisions = random.OneOf({0, 40});
  scenario.lets_expire = random.Percent(30);
  scenario.delays = random.OneOf({0, 0, 20});
  scenario.ordering_keys = random.OneOf({0, 0, 60});
  scenario.events = random.OneOf({0, 0, 40});
  scenario.buries = random.Percent(40);
  scenario.filters = random.Percent(30);
  scenario.rejections = random.OneOf({2, 30});
  scenario.redrives = random.OneOf({0, 100});
  scenario.poison = random.Percent(scenario.buries ? 50 : 10);
  scenario.seeks = random.Percent(30);
  scenario.deletes = random.Percent(20);
  scenario.resends = random.Percent(40);
  scenario.has_tight_limits = scenario.broker.core.max_unacked_per_subscription == 4 ||
                              scenario.broker.core.max_waiting_bytes_per_subscription == 1;
  scenario.for_rollback = random.OneOf({0, 0, 25});
  scenario.transformers = random.OneOf({0, 1, 2});
  scenario.managers = random.OneOf({0, 1, 2});
  scenario.shares_a_group = random.Percent(nodes > 1 ? 15 : 30);
  scenario.queue_consumers = random.OneOf({0, 0, 0, 1, 2, 3});
  scenario.locks_queues = random.Percent(50);
  scenario.changes_queues = random.Percent(50);
  scenario.expiries = random.OneOf({0, 0, 40});
  scenario.visitors = random.OneOf({0, 0, 0, 3});
  if (nodes > 1) DrawCluster(random, nodes, scenario);
  return scenario;
}

std::string Scenario::ToString() const {
  return absl::StrCat(
      "segments of ", FormatByteSize(broker.log.segment_size), ", retention of ",
      FormatDuration(broker.retention.age), " and ", FormatByteSize(broker.retention.size),
      ", a disk of ", FormatByteSize(disk_capacity),
      is_cluster() ? absl::StrCat(", at least ", min_in_sync, " of ", nodes, " nodes in sync")
                   : "");
}

}  // namespace escrow::sim
