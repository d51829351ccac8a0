#include "sdk-common/src/session/request.h"

#include <array>
#include <span>

#include "google/protobuf/io/coded_stream.h"

namespace escrow::sdk {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr std::uint32_t VarintTag(int field) { return field << 3; }
constexpr std::uint32_t BytesTag(int field) { return (field << 3) | 2; }

}  // namespace

void Request::AppendTo(std::string& frame, RequestId id, RequestId after) const {
  const std::array<std::uint64_t, 6> fields = {VarintTag(v1::Command::kAfterFieldNumber),
                                               static_cast<std::uint64_t>(after),
                                               VarintTag(v1::Command::kRequestIdFieldNumber),
                                               static_cast<std::uint64_t>(id),
                                               BytesTag(type),
                                               encoded.size()};
  const auto head = std::span(fields).subspan(starts_work() ? 0 : 2);
  std::size_t command_bytes = encoded.size();
  for (const std::uint64_t number : head) command_bytes += CodedOutputStream::VarintSize64(number);

  std::array<std::uint8_t, kMaxEnvelopeBytes> envelope{};
  std::uint8_t* end = CodedOutputStream::WriteTagToArray(
      BytesTag(v1::ClientFrame::kCommandsFieldNumber), envelope.data());
  end = CodedOutputStream::WriteVarint64ToArray(command_bytes, end);
  for (const std::uint64_t number : head)
    end = CodedOutputStream::WriteVarint64ToArray(number, end);
  frame.append(reinterpret_cast<const char*>(envelope.data()), end - envelope.data());
  frame.append(encoded);
}

void MarkAlone(std::string& frame) {
  frame += {static_cast<char>(VarintTag(v1::ClientFrame::kAloneFieldNumber)), '\1'};
}

}  // namespace escrow::sdk
