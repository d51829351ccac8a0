// The table of commands: all that is particular to each, whatever protocol it came by.
#pragma once

#include <cstdint>
#include <optional>

#include "broker/core/access/authorize.h"
#include "broker/core/sessions.h"

namespace escrow::core {

struct Rules;

// What a command needs of the disk. Sends count as `kNothing`, since new work has its own refusal.
enum class DiskUse : std::uint8_t { kNothing, kWrites, kFreesSpace };

struct CommandSpec {
  // Comes before the command has any effect, on a broker with access keys. It may take out of the
  // command what the caller is not to learn about.
  Refusal (*right)(Authorizer& key, v1::Command& command) = nullptr;
  // Fills the call's reply, or refuses.
  Refusal (*handler)(Rules& rules, v1::Command& command, Call& call) = nullptr;
  DiskUse disk_use = DiskUse::kNothing;
  // The audit trail's entry if the command changes something. Null for one that is never audited.
  std::optional<v1::AuditEntry> (*audit)(const v1::Command& command,
                                         const Principal& principal) = nullptr;
  // Set for a command that a node of a cluster serves itself, even while it has no core.
  Refusal (*right_at_node)(const AccessKey& key) = nullptr;
};

const CommandSpec& SpecOf(const v1::Command& any);

inline bool IsServedByNode(const v1::Command& command) {
  return SpecOf(command).right_at_node != nullptr;
}
Refusal AuthorizeAtNode(const Principal& principal, const v1::Command& command);

}  // namespace escrow::core
