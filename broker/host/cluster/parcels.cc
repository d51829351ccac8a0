#include "broker/host/cluster/parcels.h"

#include <limits>
#include <utility>

#include "common/units.h"

namespace escrow::host {
namespace {

constexpr std::size_t kParcelBytes = 2 * kMiB;
// For its tag and length.
constexpr std::size_t kOverheadPerNote = 8;
// As for any Protobuf message.
constexpr std::size_t kLargestNote = std::numeric_limits<int>::max();

}  // namespace

peers::Parcel Packer::NextParcel() {
  peers::Parcel parcel;
  for (std::size_t bytes = 0; large_.empty() && !notes_.empty(); notes_.pop_front()) {
    bytes += kOverheadPerNote + notes_.front().ByteSizeLong();
    if (bytes <= kParcelBytes) {
      *parcel.add_notes() = std::move(notes_.front());
    } else if (parcel.notes().empty()) {
      large_ = notes_.front().SerializeAsString();
    } else {
      return parcel;
    }
  }
  if (large_.empty()) return parcel;
  parcel.set_piece(large_.substr(taken_, kParcelBytes));
  taken_ += parcel.piece().size();
  if (taken_ == large_.size()) {
    parcel.set_is_last_piece(true);
    std::string().swap(large_);
    taken_ = 0;
  }
  return parcel;
}

bool Unpacker::Unpack(peers::Parcel& parcel) {
  if (large_.size() + parcel.piece().size() > kLargestNote) return false;
  large_ += parcel.piece();
  return !parcel.is_last_piece() || parcel.add_notes()->ParseFromString(std::exchange(large_, {}));
}

}  // namespace escrow::host
