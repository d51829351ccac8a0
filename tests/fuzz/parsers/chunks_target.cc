// Messages of any size arrive whole and in order, in chunks that gRPC takes. Pieces of any bytes
// give a message exactly if Protobuf reads one from their sum.
#include <glog/logging.h>

#include "broker/host/cluster/message_chunker.h"
#include "common/units.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

void CheckPieces(absl::string_view bytes) {
  host::MessageAssembler assembler;
  v1::peers::Chunk chunk;
  chunk.set_piece(std::string(bytes.substr(0, bytes.size() / 2)));
  CHECK(assembler.Assemble(chunk) && chunk.messages().empty());
  chunk.set_piece(std::string(bytes.substr(bytes.size() / 2)));
  chunk.set_is_last_piece(true);
  v1::peers::PeerMessage message;
  const bool is_message = message.ParseFromString(std::string(bytes));
  CHECK_EQ(assembler.Assemble(chunk), is_message);
  if (is_message) CHECK_EQ(chunk.messages(0).ByteSizeLong(), message.ByteSizeLong());
}

// Each byte gives a message. Most are small, and the rest are close to one or two whole chunks.
void CheckPacking(absl::string_view sizes) {
  std::vector<std::string> sent;
  host::MessageChunker chunker;
  for (const std::uint8_t size : sizes) {
    const std::size_t bytes = size < 192 ? size : ((size < 224 ? 2 : 4) * kMiB) - (size % 32);
    v1::peers::PeerMessage message;
    message.set_refusal(sent.emplace_back(bytes, static_cast<char>('a' + sent.size())));
    chunker.Add(std::move(message));
  }
  std::vector<std::string> received;
  host::MessageAssembler assembler;
  while (chunker.has_chunk()) {
    v1::peers::Chunk chunk = chunker.NextChunk();
    CHECK_LE(chunk.ByteSizeLong(), (2 * kMiB) + 16);
    CHECK(assembler.Assemble(chunk));
    for (const v1::peers::PeerMessage& message : chunk.messages())
      received.push_back(message.refusal());
  }
  CHECK(received == sent);
}

}  // namespace

void FuzzChunks(absl::string_view input) {
  CheckPieces(input);
  CheckPacking(input.substr(0, 4));
}

std::vector<std::string> ChunksSeeds() {
  v1::peers::PeerMessage message;
  message.mutable_append()->set_round(7);
  return {message.SerializeAsString(), "\x01\xcc\xcd\x02", "\xe5\xc0"};
}

}  // namespace escrow::fuzz
