// The fuzz targets. Each aborts if the code under test misbehaves on its input.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace escrow::fuzz {

struct Target {
  const char* name;
  void (*run)(absl::string_view input);
  // Valid inputs for the fuzzer to start from.
  std::vector<std::string> (*seeds)();
};

void FuzzFilter(absl::string_view input);
std::vector<std::string> FilterSeeds();

void FuzzLog(absl::string_view input);
std::vector<std::string> LogSeeds();

void FuzzRequests(absl::string_view input);
std::vector<std::string> RequestSeeds();

inline constexpr std::array kTargets{
    Target{"filter", FuzzFilter, FilterSeeds},
    Target{"log", FuzzLog, LogSeeds},
    Target{"requests", FuzzRequests, RequestSeeds},
};

}  // namespace escrow::fuzz
