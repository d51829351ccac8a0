// The broker as a resource manager for X/Open transaction managers. C99 or C++. If the manager has
// an xa.h of its own, include that first.
//
// A thread of control is a thread: each calls xa_open for itself, which connects it, and has its
// own branches, recovery scans and last error. The info string is like
//
//   brokers=localhost:8081 group=billing timeout=30s
//
// Every function returns XA's codes. docs/xa.md has the details.
#pragma once

#include <stddef.h>

#include "escrow/xopen.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming): C's habits.

extern struct xa_switch_t escrow_xa_switch;

struct escrow_xa_property {
  const char* name;
  const char* value;
};

// Texts are UTF-8, and end with a NUL. All but the topic may be left zero.
struct escrow_xa_message {
  const char* topic;
  // Any bytes, up to 4 MiB. A received body is followed by a NUL that `body_size` does not count.
  const void* body;
  size_t body_size;
  const char* tag;
  const char* ordering_key;
  // Up to 128 of each.
  const char* const* keys;
  size_t key_count;
  const struct escrow_xa_property* properties;
  size_t property_count;

  // Of a received message: its id, which is the same on every delivery, and this group's count of
  // its deliveries. A send ignores them.
  const char* id;
  unsigned attempt;
};

// These two work in the branch that this thread has started at `rmid`, and return:
//   XA_OK
//   XA_RBROLLBACK  The branch is lost. Have the manager roll back.
//   XAER_PROTO     The thread has not opened `rmid`, or has no active branch there.
//   XAER_INVAL     An argument is bad.
//   XAER_RMFAIL    The broker could not be reached, or could not do it now.
// After the last three nothing has been added to the branch.

int escrow_xa_send(int rmid, const struct escrow_xa_message* message);

// Waits up to `wait_ms` (at most 5 minutes) for one message, which the branch's commit then
// acknowledges. `*message` is null if none came. Otherwise it stays valid until this thread's next
// receive or xa_close at `rmid`.
int escrow_xa_receive(int rmid, const char* topic, long wait_ms,
                      const struct escrow_xa_message** message);

// Why this thread's latest call failed, for people; empty if it did not. Valid until its next call.
const char* escrow_xa_last_error(void);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif
