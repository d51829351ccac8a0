// What a link lets pass what. The test is the network, and decides when each chunk is read.
#include "broker/host/cluster/message_chunker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <vector>

#include "broker/host/cluster/lockstep.h"

namespace escrow::host {
namespace {

using ::testing::ElementsAre;
using Numbers = std::vector<std::uint64_t>;

peers::PeerMessage Append(std::uint64_t number, std::size_t bytes = 0) {
  peers::PeerMessage message;
  message.mutable_append()->set_round(number);
  message.mutable_append()->mutable_batches()->set_bytes(std::string(bytes, 'a'));
  return message;
}

peers::PeerMessage Ack(std::uint64_t number) {
  peers::PeerMessage message;
  message.mutable_ack()->set_round(number);
  return message;
}

peers::PeerMessage Deliveries(std::uint64_t number, std::size_t bytes) {
  peers::PeerMessage message;
  peers::Return::Effect& effect = *message.mutable_returned()->add_effects();
  effect.set_session(number);
  effect.set_severed(std::string(bytes, 'd'));
  return message;
}

peers::PeerMessage Commands(std::uint64_t number, std::size_t bytes) {
  peers::PeerMessage message;
  peers::Forward::Session& session = *message.mutable_forward()->add_sessions();
  session.set_id(number);
  session.set_address(std::string(bytes, 'c'));
  return message;
}

peers::PeerMessage Refusal(std::uint64_t number) {
  peers::PeerMessage message;
  message.set_refusal(std::to_string(number));
  return message;
}

std::uint64_t NumberOf(const peers::PeerMessage& message) {
  if (message.has_returned()) return message.returned().effects(0).session();
  if (message.has_forward()) return message.forward().sessions(0).id();
  if (message.has_refusal()) return std::stoull(message.refusal());
  return message.has_ack() ? message.ack().round() : message.append().round();
}

struct LinkEnd {
  // Into buffers that take any amount, which is the worst that gRPC and the kernel can do.
  void Write() {
    while (chunker.has_chunk()) buffered.push_back(chunker.NextChunk());
  }

  void ReadOneFrom(LinkEnd& other) {
    peers::Chunk chunk = std::move(other.buffered.front());
    other.buffered.pop_front();
    EXPECT_LT(chunk.ByteSizeLong(), 3 * kMiB);
    bytes_read += chunk.ByteSizeLong();
    chunker.OnRead(chunk);
    ASSERT_TRUE(assembler.Assemble(chunk));
    for (const peers::PeerMessage& message : chunk.messages()) got.push_back(NumberOf(message));
  }

  void ReadAllFrom(LinkEnd& other) {
    other.Write();
    while (!other.buffered.empty()) ReadOneFrom(other);
  }

  MessageChunker chunker;
  MessageAssembler assembler;
  std::deque<peers::Chunk> buffered;
  std::size_t bytes_read = 0;
  Numbers got;
};

class MessageChunkerTest : public ::testing::Test {
 protected:
  MessageChunkerTest() {
    leader.chunker.PaceBulk();
    follower.chunker.PaceBulk();
  }

  void Settle() {
    do {
      follower.ReadAllFrom(leader);
      leader.ReadAllFrom(follower);
    } while (leader.chunker.has_chunk() || follower.chunker.has_chunk());
  }

  LinkEnd leader;
  LinkEnd follower;
};

TEST_F(MessageChunkerTest, AppendsAndAcksWaitBehindHalfAMebibyteOfBulkAtMost) {
  leader.chunker.Add(Deliveries(1, 5 * kMiB));
  for (int i = 0; i < 50; ++i) follower.chunker.Add(Commands(1, 100 * kKiB));
  leader.Write();
  follower.Write();
  leader.chunker.Add(Append(2));
  follower.chunker.Add(Ack(2));
  leader.Write();
  follower.Write();

  for (const auto& [reader, writer] : {std::pair(&leader, &follower), {&follower, &leader}}) {
    while (reader->got.empty() || reader->got.back() != 2) {
      ASSERT_FALSE(writer->buffered.empty());
      reader->ReadOneFrom(*writer);
    }
    EXPECT_LT(reader->bytes_read, 513 * kKiB);
  }
  Settle();
  EXPECT_THAT(follower.got, ElementsAre(2, 1));
  EXPECT_EQ(leader.got.size(), 51);
}

TEST_F(MessageChunkerTest, AnAppendInPiecesPassesDeliveriesInPieces) {
  leader.chunker.Add(Deliveries(1, kMiB));
  leader.Write();
  leader.chunker.Add(Append(2, 3 * kMiB));
  Settle();
  EXPECT_THAT(follower.got, ElementsAre(2, 1));
}

TEST_F(MessageChunkerTest, BulkPassesNothingAndARefusalStaysBehindIt) {
  follower.chunker.Add(Append(1, (2 * kMiB) + 100));
  follower.chunker.Add(Commands(2, 10));
  follower.chunker.Add(Commands(3, kMiB));
  follower.chunker.Add(Refusal(4));
  Settle();
  EXPECT_THAT(leader.got, ElementsAre(1, 2, 3, 4));
}

TEST_F(MessageChunkerTest, SmallRepliesShareTheChunkOfAnAppendAndNeedNoReport) {
  leader.chunker.Add(Deliveries(1, 100));
  leader.chunker.Add(Append(2));
  leader.Write();
  ASSERT_EQ(leader.buffered.size(), 1);
  follower.ReadOneFrom(leader);
  EXPECT_EQ(follower.got.size(), 2);
  EXPECT_FALSE(follower.chunker.has_chunk());
}

TEST_F(MessageChunkerTest, ALinkThatClosesAwaitsNoReport) {
  leader.chunker.Add(Deliveries(1, 3 * kMiB));
  leader.Write();
  leader.chunker.EndInput();
  follower.ReadAllFrom(leader);
  EXPECT_THAT(follower.got, ElementsAre(1));
}

TEST_F(MessageChunkerTest, APeerThatReportsNothingGetsAllInOneOrder) {
  LinkEnd unpaced;
  unpaced.chunker.Add(Deliveries(1, 3 * kMiB));
  unpaced.chunker.Add(Append(2));
  unpaced.Write();
  for (const peers::Chunk& chunk : unpaced.buffered) EXPECT_EQ(chunk.bulk_bytes(), 0);
  follower.ReadAllFrom(unpaced);
  EXPECT_THAT(follower.got, ElementsAre(1, 2));
}

TEST_F(MessageChunkerTest, AnyMixArrivesAndOnlyBulkIsPassed) {
  std::mt19937 random(1);
  std::vector<bool> is_bulk;
  while (is_bulk.size() < 300) {
    const std::size_t bytes = random() % (random() % 20 == 0 ? 3 * kMiB : 200 * kKiB);
    const std::uint64_t number = is_bulk.size();
    is_bulk.push_back(random() % 2 == 0);
    leader.chunker.Add(is_bulk.back() ? Deliveries(number, bytes) : Append(number, bytes));
    if (random() % 2 == 0) leader.Write();
    if (!leader.buffered.empty()) follower.ReadOneFrom(leader);
    if (random() % 4 == 0) leader.ReadAllFrom(follower);
  }
  Settle();
  ASSERT_EQ(follower.got.size(), is_bulk.size());
  for (std::size_t late = 0; late < follower.got.size(); ++late) {
    for (std::size_t early = 0; early < late; ++early) {
      if (follower.got[early] < follower.got[late]) continue;
      ASSERT_TRUE(is_bulk[follower.got[late]] && !is_bulk[follower.got[early]]);
    }
  }
}

peers::Chunk ChunkOf(const peers::PeerMessage& message) {
  peers::Chunk chunk;
  *chunk.add_messages() = message;
  return chunk;
}

TEST(LockstepTest, ALeaderReadsOnWhileItAwaitsAnAckOrAFollowerHasClients) {
  Lockstep leader;
  leader.OnSend(Append(1, 100));
  peers::PeerMessage ack = Ack(1);
  EXPECT_FALSE(leader.IsOwnTurnAfter(ChunkOf(ack)));
  ack.mutable_ack()->set_durable(100);
  EXPECT_TRUE(leader.IsOwnTurnAfter(ChunkOf(ack)));
  leader.OnSend(Append(2));
  EXPECT_FALSE(leader.IsOwnTurnAfter(ChunkOf(ack)));
  ack.mutable_ack()->set_round(2);
  EXPECT_TRUE(leader.IsOwnTurnAfter(ChunkOf(ack)));
  EXPECT_FALSE(leader.IsOwnTurnAfter(ChunkOf(Commands(1, 10))));
  EXPECT_FALSE(leader.IsOwnTurnAfter(ChunkOf(ack)));
}

TEST(LockstepTest, AFollowerThatMayBeBehindReadsOnSoThatBatchesShareASync) {
  Lockstep follower;
  peers::PeerMessage append = Append(1, 100);
  append.mutable_append()->mutable_batches()->set_position(500);
  append.mutable_append()->set_committed(400);
  EXPECT_FALSE(follower.IsOwnTurnAfter(ChunkOf(append)));
  append.mutable_append()->set_committed(500);
  EXPECT_TRUE(follower.IsOwnTurnAfter(ChunkOf(append)));
  EXPECT_FALSE(follower.IsOwnTurnAfter(ChunkOf(Deliveries(1, 10))));
}

}  // namespace
}  // namespace escrow::host
