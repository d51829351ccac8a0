// One gRPC stream between two nodes, from either end.
#pragma once

#include <grpcpp/grpcpp.h>

#include <optional>

#include "broker/api/grpc/completion.h"
#include "broker/cluster/node.h"
#include "broker/host/cluster/handshake.h"
#include "broker/host/cluster/lockstep.h"
#include "broker/host/cluster/message_chunker.h"

namespace escrow::host {

// For the loop's thread only. It reads on within 2 ms, so the other end never waits for it.
class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  void Send(peers::PeerMessage message);
  // Writes what has gathered, unless a write is under way.
  void Flush();
  // Delivers what has been sent, if that is quick, and reports no more.
  void Close();
  // Ends a handshake or a closing that takes too long, and starts a read that is due.
  void Tick(core::Deadline now);
  core::Deadline read_due_at() const { return read_due_at_; }

  // True once for each write that has messages waiting behind it.
  bool NeedsPoll();
  bool is_authenticated() const { return is_authenticated_; }
  // gRPC has returned all its tags, so it can be destroyed.
  bool is_over() const { return tags_out_ == 0 && read_due_at_ == core::kNever; }

 protected:
  Link(cluster::LinkId id, cluster::Node& node, const ClusterCredentials& credentials)
      : id_(id), node_(node), handshake_(credentials) {}

  virtual void StartRead(grpc::ByteBuffer& buffer, void* tag) = 0;
  virtual void StartWrite(const grpc::ByteBuffer& buffer, void* tag) = 0;
  // Tells the other end that nothing more will be written.
  virtual void StartLastWrite(void* tag) = 0;
  virtual void Cancel() = 0;
  // Judges the other end's first chunk.
  virtual absl::Status OnHello(const peers::Hello& hello) = 0;
  virtual void OnInputEnded() = 0;

  // Makes a completion that calls `handler`; Tag() goes with each use of it.
  api::Completion Handler(api::Completion handler);
  void* Tag(api::Completion& completion);
  void* WriteTag();

  // Begins to read, and to count the handshake's time.
  void Begin();
  void SendHello(peers::Hello hello) { hello_ = std::move(hello); }
  // Tells the node that the link has closed, unless it knows.
  void Report(const std::string& reason);
  Handshake& handshake() { return handshake_; }

 private:
  void ReadIfOwed();
  void OnRead(bool ok);
  void OnWritten(bool ok);
  absl::Status Take(peers::Chunk& chunk);
  void Abort(const std::string& reason);

  const cluster::LinkId id_;
  cluster::Node& node_;
  Handshake handshake_;
  std::optional<peers::Hello> hello_;
  MessageChunker chunker_;
  MessageAssembler assembler_;
  Lockstep lockstep_;
  grpc::ByteBuffer incoming_;
  api::Completion read_ = Handler([this](bool ok) { OnRead(ok); });
  api::Completion written_ = Handler([this](bool ok) { OnWritten(ok); });
  core::Deadline give_up_at_ = core::kNever;
  // Set while the next read waits for a write.
  core::Deadline read_due_at_ = core::kNever;
  int tags_out_ = 0;
  bool has_begun_ = false;
  bool is_authenticated_ = false;
  bool is_reported_ = true;
  bool is_closing_ = false;
  bool may_write_ = true;
  bool is_writing_ = false;
  bool has_asked_for_poll_ = false;
};

}  // namespace escrow::host
