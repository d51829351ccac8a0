// Messages and steps, as the adapter's protocol spells them.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "escrow/v1/types.pb.h"

namespace escrow::conformance {

using Json = nlohmann::json;
using Steps = std::vector<Json>;
using Texts = std::vector<std::string>;

inline constexpr std::int64_t kHourMs = 3'600'000;
inline constexpr std::int64_t kDefaultHorizonMs = 30 * 24 * kHourMs;

inline constexpr const char* kTraceId = "4bf92f3577b34da6a3ce929d0e0e4736";
inline constexpr const char* kTraceParent =
    "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
inline constexpr const char* kTraceState = "shop=t61rcWkgMzE";

std::int64_t NowMs();

// A null in `changes` removes the field.
Json With(Json object, const Json& changes);

Json JsonOf(const v1::Message& message);
v1::Message MessageOf(const Json& json);

// Every byte value in turn.
std::string BinaryBody(std::size_t size);

// The field that gives a call the trace context above.
Json Traced();

inline Json SqlStep(const std::string& sql) { return {{"sql", sql}}; }
inline Json TrySqlStep(const std::string& sql) { return {{"try_sql", sql}}; }
inline Json SendStep(const Json& message) { return {{"send", message}}; }
inline Json HoldStep() { return {{"hold", true}}; }
inline Json FailStep() { return {{"fail", "out of stock"}}; }

Steps operator+(Steps steps, const Json& last);

}  // namespace escrow::conformance
