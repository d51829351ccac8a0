#include "tools/bench/txn/lag.h"

#include <algorithm>

namespace escrow::bench {

Lag Lag::Of(std::span<const Ledger::Balance> samples, std::uint64_t batch) {
  Lag lag{.at_end = samples.back().missing};
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    const std::size_t first = samples.size() * quarter / 4;
    const std::size_t end = std::max(first + 1, samples.size() * (quarter + 1) / 4);
    std::vector<std::uint64_t> lags;
    for (std::size_t i = first; i < end; ++i) lags.push_back(samples[i].missing);
    std::ranges::sort(lags);
    lag.by_quarter.at(quarter) = lags[lags.size() / 2];
  }
  const std::uint64_t committed = samples.back().delivered + samples.back().missing;
  const std::uint64_t noise = std::max<std::uint64_t>({batch, 100, committed / 2 / 100});
  lag.growing = lag.by_quarter[3] > lag.by_quarter[1] + noise;
  return lag;
}

LagWatch::LagWatch(const Ledger& ledger, std::chrono::milliseconds expected_duration) {
  using std::chrono::milliseconds;
  const milliseconds interval =
      std::clamp(expected_duration / 200, milliseconds(1), milliseconds(1000));
  samples_ = std::async(std::launch::async, [&ledger, interval, stop = stop_.get_future()] {
    std::vector<Ledger::Balance> samples;
    for (bool stopped = false; !stopped; samples.push_back(ledger.balance())) {
      stopped = stop.wait_for(interval) == std::future_status::ready;
    }
    return samples;
  });
}

Lag LagWatch::Stop(std::uint64_t batch) {
  stop_.set_value();
  return Lag::Of(samples_.get(), batch);
}

}  // namespace escrow::bench
