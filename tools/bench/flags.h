// What the command lines of escrow-bench and escrow-compare share.
#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/units.h"

namespace escrow::bench {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitUnreachable = 3;

// A flag with a unit, such as 5s or 1KiB.
template <typename Value, typename Parse>
CLI::Option* AddQuantity(CLI::App& command, const std::string& name, Value& value, Parse parse,
                         const std::string& help) {
  const auto take = [name, &value, parse](const std::string& text) {
    const absl::StatusOr<Value> parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, std::string(parsed.status().message()));
    value = *parsed;
  };
  return command.add_option_function<std::string>(name, take, help);
}

inline void AddDuration(CLI::App& command, const std::string& name,
                        std::chrono::milliseconds& value, const std::string& help) {
  AddQuantity(command, name, value, ParseDuration, help)
      ->type_name("TIME")
      ->default_str(FormatDuration(value));
}

inline void AddSize(CLI::App& command, const std::string& name, std::uint64_t& value,
                    const std::string& help) {
  AddQuantity(command, name, value, ParseByteSize, help)
      ->type_name("BYTES")
      ->default_str(FormatByteSize(value));
}

}  // namespace escrow::bench
