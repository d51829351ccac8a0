#include "tests/broker/cluster/faults/pace.h"

namespace escrow::testing {

void Pace::AddHurries(int count) {
  const std::lock_guard lock(mutex_);
  hurries_ += count;
  if (hurries_ > 0) {
    WriteFile(hurry_file(), "");
    changed_.notify_all();
  } else {
    std::filesystem::remove(hurry_file());
  }
}

void Pace::Pause(Pauses pauses, const std::stop_token& stop) {
  std::this_thread::sleep_for(pauses.hurried);
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, pauses.idle - pauses.hurried, [&] { return hurries_ > 0; });
}

}  // namespace escrow::testing
