// The core's History, answered from the index and the log.
#pragma once

#include "broker/core/ports.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/index/retry_filter.h"
#include "broker/runtime/index/timeline.h"
#include "broker/runtime/index/trails.h"
#include "storage/index/index.h"

namespace escrow::runtime {

class IndexedHistory final : public core::History {
 public:
  using Record = v1::records::Record;

  IndexedHistory(storage::Index& index, storage::CommitLog& log, const GroupCommit& unsynced,
                 const Timeline& timeline);

  // For each record that this run adds to the log.
  void OnWritten(const Record& record);

  absl::StatusOr<std::vector<core::TopicEntry>> ReadTopic(const core::Topic& topic,
                                                          std::uint64_t first, std::uint64_t end,
                                                          std::size_t limit) override;
  absl::Status VisitEntries(LogPosition from, LogPosition to, EntryVisitor visit) override;
  absl::StatusOr<std::optional<Record>> FindOutcome(core::TransactionId id) override;
  absl::StatusOr<std::optional<Record>> FindRetryKey(const std::string& key,
                                                     core::Millis window) override;
  absl::StatusOr<std::optional<core::Millis>> FindIdentity(core::EventIdentity identity) override;
  absl::StatusOr<std::vector<Record>> FindOps(core::TransactionId id, std::size_t limit) override;
  absl::StatusOr<std::vector<core::KeyMatch>> FindByKey(const std::string& key, core::KeyMatch from,
                                                        std::size_t limit) override;
  absl::StatusOr<std::vector<Record>> FindConflicts(std::uint64_t from, std::size_t limit) override;
  absl::StatusOr<std::optional<Record>> FindDismissal(core::TransactionId id) override;
  core::Millis AgeOf(LogPosition position, std::int64_t at_ms) const override {
    return timeline_.AgeOf(position, at_ms);
  }
  std::int64_t TimeOf(LogPosition position, std::int64_t at_ms) const override {
    return timeline_.TimeOf(position, at_ms);
  }
  absl::StatusOr<v1::StoredMessage> ReadBody(Extent body) override;
  absl::StatusOr<Record> ReadRecord(Extent extent) override;
  core::Trails& trails() override { return trails_; }

  // The first failure of the index. Until it is rebuilt, callers are told to try again.
  const absl::Status& index_failure() const { return index_failure_; }

 private:
  absl::Status OnIndexFailure(const absl::Status& failure);
  absl::StatusOr<std::vector<Record>> ReadRecords(const std::string& prefix,
                                                  const std::string& from, std::size_t limit);
  absl::Status ReadItem(Extent extent, absl::FunctionRef<absl::Status(absl::string_view)> parse);

  storage::Index& index_;
  storage::CommitLog& log_;
  const GroupCommit& unsynced_;
  const Timeline& timeline_;
  RetryFilter retry_keys_;
  absl::Status index_failure_;
  IndexedTrails trails_{index_,
                        [this](const absl::Status& failure) { return OnIndexFailure(failure); }};
};

// Fails for a record that is not one, or is of a kind that this release does not know.
absl::Status ParseRecord(const storage::CommitLog& log, Extent extent, absl::string_view content,
                         v1::records::Record& record);

}  // namespace escrow::runtime
