#include "broker/host/cluster/link.h"

#include "broker/api/grpc_call.h"
#include "broker/host/clock.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr core::Millis kLinkHandshakeTime = std::chrono::seconds(5);
constexpr core::Millis kLinkClosingTime = std::chrono::seconds(1);
constexpr std::size_t kLargestHello = kKiB;

}  // namespace

api::Completion Link::Handler(api::Completion handler) {
  return [this, handler = std::move(handler)](bool ok) mutable {
    --tags_out_;
    handler(ok);
  };
}

void* Link::Tag(api::Completion& completion) {
  ++tags_out_;
  return &completion;
}

void* Link::WriteTag() {
  is_writing_ = true;
  has_had_turn_ = false;
  return Tag(written_);
}

void Link::Begin() {
  has_begun_ = true;
  give_up_at_ = Now().steady + kLinkHandshakeTime;
  StartRead(incoming_, Tag(read_));
}

void Link::Flush() {
  if (is_writing_ || !may_write_) return;
  if (hello_) {
    peers::Parcel parcel;
    *parcel.mutable_hello() = *std::exchange(hello_, std::nullopt);
    StartWrite(api::ToBuffer(parcel), WriteTag());
  } else if (is_proven_ && !packer_.is_empty()) {
    StartWrite(api::ToBuffer(packer_.NextParcel()), WriteTag());
  } else if (is_proven_ && is_closing_) {
    may_write_ = false;
    StartLastWrite(WriteTag());
  }
}

void Link::OnWritten(bool ok) {
  is_writing_ = false;
  // The read fails too, and tells why.
  may_write_ &= ok;
  Flush();
}

bool Link::WantsTurn() {
  return is_writing_ && is_proven_ && !packer_.is_empty() && !std::exchange(has_had_turn_, true);
}

void Link::OnRead(bool ok) {
  if (!ok) return OnInputEnded();
  peers::Parcel parcel;
  if (const absl::Status taken = Take(parcel); !taken.ok())
    return Break(std::string(taken.message()));
  StartRead(incoming_, Tag(read_));
  for (peers::Note& note : *parcel.mutable_notes()) {
    if (is_reported_) node_.OnNote(id_, note);
  }
}

absl::Status Link::Take(peers::Parcel& parcel) {
  const bool fits = is_proven_ || incoming_.Length() <= kLargestHello;
  if (!fits || !api::ParseBuffer(incoming_, parcel) || (is_proven_ && !unpacker_.Unpack(parcel))) {
    return absl::InvalidArgumentError("it has sent what cannot be read");
  }
  if (is_proven_) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(OnHello(parcel.hello()));
  is_proven_ = true;
  give_up_at_ = core::kNever;
  return absl::OkStatus();
}

void Link::Close() {
  is_reported_ = false;
  if (!has_begun_ || std::exchange(is_closing_, true)) return;
  if (!is_proven_) return Break("");
  give_up_at_ = Now().steady + kLinkClosingTime;
  Flush();
}

void Link::Tick(core::Deadline now) {
  if (now >= give_up_at_) Break("it has not answered for " + FormatDuration(kLinkHandshakeTime));
}

void Link::Break(const std::string& reason) {
  may_write_ = false;
  is_closing_ = true;
  give_up_at_ = core::kNever;
  Cancel();
  Report(reason);
}

void Link::Report(const std::string& reason) {
  if (std::exchange(is_reported_, false)) node_.OnLinkClosed(id_, reason);
}

}  // namespace escrow::host
