// The source of every choice in a simulation.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

#include "broker/core/base/time.h"

namespace escrow::sim {

using core::Millis;
using std::chrono_literals::operator""h;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Draw once per expression: compilers differ in the order in which they evaluate arguments.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t Next() { return engine_(); }
  // Both ends are included.
  std::uint32_t Between(std::uint32_t least, std::uint32_t most) {
    return static_cast<std::uint32_t>(least + (Next() % (std::uint64_t{most} - least + 1)));
  }
  Millis UpTo(Millis most) { return Millis(Next() % (most.count() + 1)); }
  bool Percent(std::uint32_t chance) { return Next() % 100 < chance; }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return Among(choices);
  }
  const auto& Among(const auto& choices) {
    return *std::next(std::begin(choices), Next() % std::size(choices));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace escrow::sim
