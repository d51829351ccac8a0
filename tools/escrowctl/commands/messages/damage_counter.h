// Reports on standard error the messages that the broker could not read.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "escrow/v1/consumer.pb.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

class DamageCounter {
 public:
  void Add(const google::protobuf::RepeatedPtrField<v1::DamagedMessage>& messages) {
    for (const v1::DamagedMessage& message : messages) {
      PrintNotice(absl::StrCat("Offset ", message.offset(), " is damaged: ", message.detail()));
      ++count_;
    }
  }

  // For the end of the command, which fails if there were any.
  absl::Status status() const {
    if (count_ == 0) return absl::OkStatus();
    return Refused("the broker could not read ", count_, " of the messages from its disk.");
  }

 private:
  std::uint64_t count_ = 0;
};

}  // namespace escrow::ctl
