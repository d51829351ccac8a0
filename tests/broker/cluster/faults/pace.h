// How fast the load runs. It idles, so that a long run is cheap, and hurries when a fault strikes,
// so that the fault meets calls under way.
#pragma once

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "tests/support/temp_dir.h"

namespace escrow::testing {

class Pace {
 public:
  struct Pauses {
    std::chrono::milliseconds idle;
    std::chrono::milliseconds hurried;
  };

  // The load hurries while one of these exists.
  class Hurry {
   public:
    explicit Hurry(Pace& pace) : pace_(pace) { pace_.AddHurries(1); }
    Hurry(const Hurry&) = delete;
    Hurry& operator=(const Hurry&) = delete;
    ~Hurry() { pace_.AddHurries(-1); }

   private:
    Pace& pace_;
  };

  // The thread has to end before this object.
  template <typename Step>
  std::jthread Repeat(Pauses pauses, Step step) {
    return std::jthread(
        [this, pauses, step = std::move(step)](const std::stop_token& stop) mutable {
          for (; !stop.stop_requested(); Pause(pauses, stop)) step();
        });
  }

  // For other processes: it exists while the load hurries.
  std::filesystem::path hurry_file() const { return dir_.path() / "hurry"; }

 private:
  void AddHurries(int count);
  void Pause(Pauses pauses, const std::stop_token& stop);

  const TempDir dir_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int hurries_ = 0;
};

}  // namespace escrow::testing
