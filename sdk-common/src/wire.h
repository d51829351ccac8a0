// Public types to and from their Protobuf forms.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "escrow/message.h"
#include "escrow/v1/types.pb.h"

namespace escrow::sdk {

std::chrono::system_clock::time_point TimeFromWire(std::int64_t unix_ms);

// These move strings from one form to the other, and so copy no body.
void MoveToWire(Message message, v1::Message& wire);
StoredMessage TakeFromWire(v1::StoredMessage& wire);
std::vector<Placement> TakeFromWire(google::protobuf::RepeatedPtrField<v1::Placement>& wire);

}  // namespace escrow::sdk
