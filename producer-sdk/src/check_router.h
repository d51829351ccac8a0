// Who answers a check: the guard of the database that the half names, or else `on_check`.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "escrow/check.h"

namespace escrow::sdk {

// Thread-safe.
class CheckRouter {
 public:
  explicit CheckRouter(CheckCallback on_check) : on_check_(std::move(on_check)) {}

  // False if that database has a guard already.
  bool AddGuard(const std::string& database_id, CheckCallback answer);
  void RemoveGuard(const std::string& database_id);

  bool CanAnswer() const;
  Verdict Answer(const Check& check) const;

 private:
  const CheckCallback on_check_;

  mutable std::mutex mutex_;
  std::map<std::string, CheckCallback> guards_;
};

}  // namespace escrow::sdk
