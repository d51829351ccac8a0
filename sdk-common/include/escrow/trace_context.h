// W3C trace context, which travels from a sender to the handler in two properties.
#pragma once

#include <string>

namespace escrow {

struct TraceContext {
  // The names of the properties.
  static constexpr const char* kParent = "traceparent";
  static constexpr const char* kState = "tracestate";

  // Empty outside a trace.
  std::string traceparent;
  std::string tracestate;
};

}  // namespace escrow
