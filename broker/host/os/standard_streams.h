// Standard output and error, which may be closed, a pipe that nobody reads, or a stopped terminal.
#pragma once

#include <cstddef>
#include <string>

namespace escrow::host {

// From here on, what the broker and its libraries write to `stderr` is queued, and a thread of its
// own passes it on. When 1 MiB waits, further lines are dropped and counted. Call this with the
// signals blocked that other threads wait for.
void QueueStandardError();
// Before the process ends: waits up to a second for the queue to empty.
void FlushStandardError();
// For a signal handler. Gives up if the standard error takes nothing.
void WriteCrashReport(const char* text, std::size_t size);

// On a thread of its own, after what has been logged so far.
void PrintInBackground(std::string line);

}  // namespace escrow::host
