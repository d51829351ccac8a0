#include <utility>

#include "absl/time/clock.h"
#include "escrow/message.h"
#include "sdk-common/src/uuid.h"

namespace escrow {

Event Event::Now(std::string source, std::string type) {
  return {.source = std::move(source),
          .id = sdk::RandomUuid(),
          .type = std::move(type),
          .time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())};
}

}  // namespace escrow
