// Notes of any size, in parcels that gRPC takes.
#pragma once

#include <deque>
#include <string>

#include "escrow/v1/link.pb.h"

namespace escrow::host {

namespace peers = v1::peers;

class Packer {
 public:
  void Add(peers::Note note) { notes_.push_back(std::move(note)); }
  bool is_empty() const { return notes_.empty() && large_.empty(); }
  // Takes as much as fits.
  peers::Parcel NextParcel();

 private:
  std::deque<peers::Note> notes_;
  // The note that is leaving in pieces.
  std::string large_;
  std::size_t taken_ = 0;
};

class Unpacker {
 public:
  // Leaves in the parcel the notes that are whole now. Fails if its pieces make none.
  bool Unpack(peers::Parcel& parcel);

 private:
  std::string large_;
};

}  // namespace escrow::host
