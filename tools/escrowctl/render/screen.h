#pragma once

#include <chrono>
#include <cstddef>

#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// The whole terminal, for as long as this lives. There may be only one. A signal that would end the
// program puts the terminal back first, whatever the program is waiting for.
class Screen {
 public:
  // Whether standard output is a terminal that can be drawn on.
  static bool IsAvailable();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static std::size_t Height();
  // Replaces what is shown, and cuts off what does not fit.
  static void Draw(const Report& report);

  enum class Event : std::uint8_t { kTimeIsUp, kRedraw, kQuit };
  // Watches the keyboard and the terminal's size.
  Event Wait(std::chrono::steady_clock::time_point until);

 private:
  bool has_keyboard_ = false;
};

}  // namespace escrow::ctl
