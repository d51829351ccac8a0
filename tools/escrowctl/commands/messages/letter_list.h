// The dead letters that a file names, by message id or by business key.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "escrow/v1/types.pb.h"
#include "tools/escrowctl/lists/id_file.h"

namespace escrow::ctl {

class LetterList {
 public:
  explicit LetterList(const ListFile& file);

  // Whether the file names it. That name then counts as found.
  bool Take(const v1::StoredMessage& letter);
  // Lists the names that nothing has been taken for, and fails if there are any.
  absl::Status ReportMissing() const;
  // A name that has been taken although it may be a heading, or else empty.
  const std::string& matched_heading() const { return matched_heading_; }

 private:
  enum class Name : std::uint8_t { kMissing, kMaybeHeading, kFound };

  bool Take(const std::string& name);

  bool has_keys_ = false;
  std::map<std::string, Name> names_;
  std::string matched_heading_;
};

}  // namespace escrow::ctl
