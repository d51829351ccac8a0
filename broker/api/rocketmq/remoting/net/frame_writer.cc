#include "broker/api/rocketmq/remoting/net/frame_writer.h"

#include <utility>

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::size_t kMaxUnchargedBytes = 32 * kKiB;
constexpr std::size_t kMergedChargeBytes = 64 * kKiB;
constexpr std::size_t kKeptBufferBytes = 2 * kKiB;

}  // namespace

void FrameWriter::Write(const Header& header, absl::string_view remark, Fields fields,
                        absl::string_view body) {
  if (is_broken_) return;
  const std::size_t before = buffer_.size();
  AppendFrame(buffer_, header, remark, fields, body);
  written_ += buffer_.size() - before;
  RequestFlush();
}

void FrameWriter::Charge(SessionId session, std::size_t bytes) {
  if (charges_.empty() || charges_.back().session != session ||
      charges_.back().bytes >= kMergedChargeBytes) {
    charges_.push_back({.session = session});
  }
  charges_.back().until = written_;
  charges_.back().bytes += bytes;
  charged_bytes_ += bytes;
  RequestFlush();
}

void FrameWriter::ForgetCharges(SessionId session) {
  std::erase_if(charges_, [&](const Charged& each) {
    if (each.session == session) charged_bytes_ -= each.bytes;
    return each.session == session;
  });
}

void FrameWriter::RequestFlush() {
  if (!std::exchange(has_requested_flush_, true)) request_flush_();
}

void FrameWriter::Flush() {
  while (!is_empty()) {
    const std::size_t unsent = written_ - left_;
    const std::optional<std::size_t> size =
        socket_.Write({&buffer_[buffer_.size() - unsent], unsent});
    if (!size) Break();
    if (size.value_or(0) == 0) break;
    left_ += *size;
    was_blocked_ = false;
  }
  has_requested_flush_ = false;
  if (const std::size_t unsent = written_ - left_; unsent <= buffer_.size() / 2) {
    buffer_.erase(0, buffer_.size() - unsent);
    if (buffer_.capacity() > kKeptBufferBytes) buffer_.shrink_to_fit();
  }
  auto charge = charges_.begin();
  for (; charge != charges_.end() && charge->until <= left_; ++charge) {
    charged_bytes_ -= charge->bytes;
    sessions_.Sent(charge->session, charge->bytes);
  }
  charges_.erase(charges_.begin(), charge);
}

void FrameWriter::Break() {
  is_broken_ = true;
  left_ = written_;
  socket_.EndBothWays();
  RequestFlush();
}

bool FrameWriter::is_overfull() const {
  return written_ - left_ > charged_bytes_ + kMaxUnchargedBytes;
}

bool FrameWriter::IsStalled() { return std::exchange(was_blocked_, !is_empty()) && !is_empty(); }

}  // namespace escrow::api::rocketmq::remoting
