// What the command line says, and how long the suite waits.
#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>

#include "tests/support/wait.h"

namespace escrow::conformance {

struct Settings {
  // Each is a command for the shell.
  std::string adapter;
  std::string peer;
  std::string payer;
  std::string receiver;
  std::chrono::seconds patience = testing::kPatience;
};

inline Settings settings;

// Ends the case unless the condition comes to hold.
inline void Await(const std::string& what, const std::function<bool()>& condition) {
  if (testing::WaitUntil(std::cref(condition), settings.patience)) return;
  throw std::runtime_error("waited in vain for " + what);
}

}  // namespace escrow::conformance
