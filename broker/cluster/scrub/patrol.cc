#include "broker/cluster/scrub/patrol.h"

#include <glog/logging.h>

#include <algorithm>

#include "storage/mend/inspect.h"

namespace escrow::cluster {
namespace {

// Clients' reads of old messages may wait behind one job.
constexpr std::uint64_t kBytesPerPatrolJob = kMiB;

}  // namespace

Patrol::Patrol(NodeContext& context, Mender& mender)
    : context_(context), mender_(mender), random_(context.options.runtime.log.seed + 2) {}

void Patrol::Step(Copies::Term term) {
  const ScrubOptions& options = context_.options.scrub;
  const core::Deadline now = context_.now.steady;
  if (options.rate == 0 || now < (pass_ ? next_read_ : std::max(next_read_, next_pass_))) return;
  const storage::CommitLog& log = *context_.replica.log();
  const LogPosition start = log.start();
  const LogPosition end = log.tail().end;
  if (!pass_) {
    next_pass_ = now + options.period;
    if (start == end) return;
    const LogPosition first = log.SegmentAt(start + (random_() % (end - start))).base;
    pass_ = {.first = first, .cursor = first, .until = end};
  }
  // After a cut, no batch need begin where one did.
  if (std::exchange(term_, term) != term) pass_->cursor = log.SegmentAt(pass_->cursor).base;
  pass_->cursor = std::max(pass_->cursor, start);
  if (pass_->cursor >= std::min(pass_->until, end) && !pass_->has_wrapped)
    pass_ = {.cursor = start, .until = pass_->first, .has_wrapped = true};
  if (pass_->cursor >= std::min(pass_->until, end)) return pass_.reset();
  Read();
}

void Patrol::Read() {
  is_busy_ = true;
  const LogPosition from = pass_->cursor;
  context_.jobs.Run(
      runtime::Lane::kColdRead, 0,
      [log = context_.replica.log(), from] {
        return storage::Inspect(*log, from, kBytesPerPatrolJob, storage::OpenMode::kReadUncached);
      },
      [this, from, began = context_.now.steady](const absl::StatusOr<storage::Inspection>& found) {
        is_busy_ = false;
        const std::uint64_t bytes = found.ok() ? found->bytes_read : kBytesPerPatrolJob;
        next_read_ = began + core::Millis(1 + (bytes * 1000 / context_.options.scrub.rate));
        if (found.ok() && found->damage.ok() && !found->lacks_header) {
          pass_->cursor = found->whole_until;
          return;
        }
        if (absl::IsNotFound(found.status())) return;
        LOG_IF(WARNING, !found.ok()) << "Scrubbing passes over " << found.status().message();
        if (found.ok()) mender_.Suspect(from);
        const std::optional<storage::Segment> next = context_.replica.log()->SegmentAfter(from);
        pass_->cursor = next ? next->base : context_.replica.end();
      });
}

}  // namespace escrow::cluster
