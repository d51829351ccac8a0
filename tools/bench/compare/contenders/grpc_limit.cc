// What gRPC allows a broker that does nothing: a batched stream on the completion-queue API.
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <list>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/loopback.h"
#include "tools/launcher/process.h"

namespace escrow::bench {
namespace {

// Begins each frame. Behind it come the bodies, and an id for each half and commit.
struct FrameHead {
  std::uint64_t halves = 0;
  std::uint64_t commits = 0;
  // In a reply: all the commits that the server has had on this stream.
  std::uint64_t stored = 0;
};

constexpr std::size_t kIdBytes = 16;
constexpr std::size_t kFrameBodyBytes = kMiB;

grpc::ByteBuffer MakeFrame(const FrameHead& head, std::string_view body) {
  const std::size_t ids = (head.halves + head.commits) * kIdBytes;
  grpc_slice bytes = grpc_slice_malloc(sizeof head + head.halves * body.size() + ids);
  std::uint8_t* at = GRPC_SLICE_START_PTR(bytes);
  std::memcpy(at, &head, sizeof head);
  at += sizeof head;
  for (std::uint64_t i = 0; i < head.halves; ++i, at += body.size())
    std::memcpy(at, body.data(), body.size());
  std::memset(at, 0, ids);
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

FrameHead HeadOf(const grpc::ByteBuffer& frame) {
  std::vector<grpc::Slice> slices;
  std::ignore = frame.Dump(&slices);
  FrameHead head;
  std::size_t filled = 0;
  for (auto slice = slices.begin(); slice != slices.end() && filled < sizeof head; ++slice) {
    const std::size_t size = std::min(slice->size(), sizeof head - filled);
    std::memcpy(reinterpret_cast<char*>(&head) + filled, slice->begin(), size);
    filled += size;
  }
  return head;
}

// The server's end of a stream, and the tag of its one operation at a time.
struct ServedStream {
  enum class Step : std::uint8_t { kAccept, kRead, kWrite, kFinish };

  // False once the stream is over.
  bool Advance(bool ok) {
    if (step == Step::kFinish) return false;
    if (!ok) {
      step = Step::kFinish;
      call.Finish(grpc::Status::OK, this);
    } else if (step == Step::kRead) {
      FrameHead head = HeadOf(frame);
      head.halves = std::min<std::uint64_t>(head.halves, kFrameBodyBytes);
      head.commits = std::min<std::uint64_t>(head.commits, kFrameBodyBytes);
      head.stored = stored += head.commits;
      step = Step::kWrite;
      call.Write(MakeFrame(head, ""), this);
    } else {
      step = Step::kRead;
      call.Read(&frame, this);
    }
    return true;
  }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter call{&context};
  grpc::ByteBuffer frame;
  Step step = Step::kAccept;
  std::uint64_t stored = 0;
};

// The client's end. Each frame carries what gathered while the last one was being written.
class BareStream {
 public:
  struct Shared {
    grpc::CompletionQueue queue;
    std::string body;
    // Null while the streams connect.
    const Run* run = nullptr;
    std::uint64_t committed = 0;
    // Reads and writes that the queue has yet to give back.
    std::uint32_t operations = 0;
  };
  struct Tag {
    BareStream* stream;
    bool is_read;
  };

  BareStream(Shared& shared, const std::string& address) : shared_(shared) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    call_ = grpc::GenericStub(
                grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments))
                .PrepareCall(&context_, "/bare/Stream", &shared.queue);
    Begun(is_writing_);
    call_->StartCall(&write_tag_);
  }
  BareStream(const BareStream&) = delete;
  BareStream& operator=(const BareStream&) = delete;
  ~BareStream() { context_.TryCancel(); }

  void Begin(std::uint64_t transactions) {
    gathered_.halves += transactions;
    Proceed();
  }

  void Complete(bool is_read) {
    (is_read ? is_reading_ : is_writing_) = false;
    if (is_read) {
      const FrameHead reply = HeadOf(incoming_);
      --unanswered_;
      stored_ = reply.stored;
      shared_.committed += reply.commits;
      gathered_.commits += reply.halves;
      if (shared_.run->ShouldGoOn(Clock::now())) gathered_.halves += reply.commits;
    }
    Proceed();
  }

  std::uint64_t stored() const { return stored_; }

 private:
  void Begun(bool& flag) {
    flag = true;
    ++shared_.operations;
  }

  void Proceed() {
    if (!is_writing_ && gathered_.halves + gathered_.commits > 0) {
      const FrameHead head{
          .halves = std::min(gathered_.halves, kFrameBodyBytes / shared_.body.size()),
          .commits = std::exchange(gathered_.commits, 0)};
      gathered_.halves -= head.halves;
      ++unanswered_;
      Begun(is_writing_);
      call_->Write(MakeFrame(head, shared_.body), &write_tag_);
    }
    if (!is_reading_ && unanswered_ > 0) {
      Begun(is_reading_);
      call_->Read(&incoming_, &read_tag_);
    }
  }

  Shared& shared_;
  Tag read_tag_{this, true};
  Tag write_tag_{this, false};
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::ByteBuffer incoming_;
  FrameHead gathered_;
  std::uint64_t unanswered_ = 0;
  std::uint64_t stored_ = 0;
  bool is_reading_ = false;
  bool is_writing_ = false;
};

// Until no stream has anything left to do.
absl::Status Pump(BareStream::Shared& shared) {
  absl::Status status;
  void* next = nullptr;
  for (bool ok = false; shared.operations > 0 && shared.queue.Next(&next, &ok);
       --shared.operations) {
    const auto* tag = static_cast<BareStream::Tag*>(next);
    if (ok) {
      tag->stream->Complete(tag->is_read);
    } else {
      status = absl::UnavailableError("a stream to the server broke");
    }
  }
  return status;
}

class GrpcLimit final : public Contender {
 public:
  Label label() const override {
    return {
        .name = "grpc",
        .title = "Limit: gRPC stream",
        .method =
            "is two processes of one thread each, which make a transaction's two round trips in "
            "batched frames of raw bytes. It has no disk and parses no message.",
        .is_limit = true};
  }

  bool Takes(const Workload& workload) const override { return !workload.consume; }

  absl::StatusOr<std::string> Start() override {
    const std::string& address = port_.emplace().address();
    server_.emplace(launcher::Command{"/proc/self/exe", kServeGrpcFlag, address},
                    launcher::ProcessOptions{.own_process_group = true});
    const auto listens = [&] { return launcher::ConnectToLoopback(address).valid(); };
    if (!launcher::WaitUntil([&] { return !server_->running() || listens(); }) || !listens()) {
      return absl::InternalError("its server did not start:\n" + server_->err());
    }
    return "gRPC " + grpc::Version();
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    BareStream::Shared shared{.queue = grpc::CompletionQueue(), .body = RandomBody(workload.size)};
    std::deque<BareStream> streams;
    while (streams.size() < workload.connections) streams.emplace_back(shared, port_->address());
    ESCROW_RETURN_IF_ERROR(Pump(shared));
    const Run run(duration, 1);
    shared.run = &run;
    for (BareStream& stream : streams) stream.Begin(workload.in_flight / workload.connections);
    ESCROW_RETURN_IF_ERROR(Pump(shared));
    Report report;
    report.AddRate(shared.committed, Clock::now() - run.started_at());
    std::uint64_t stored = 0;
    for (const BareStream& stream : streams) stored += stream.stored();
    report.figures.push_back({"stored", stored});
    return report;
  }

 private:
  std::optional<launcher::ReservedPort> port_;
  std::optional<launcher::Process> server_;
};

}  // namespace

std::unique_ptr<Contender> NewGrpcLimit() { return std::make_unique<GrpcLimit>(); }

void ServeBareGrpc(const std::string& address) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  builder.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return;
  std::list<ServedStream> streams;
  const auto accept = [&] {
    ServedStream& stream = streams.emplace_back();
    service.RequestCall(&stream.context, &stream.call, queue.get(), queue.get(), &stream);
  };
  accept();
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    auto* stream = static_cast<ServedStream*>(tag);
    if (stream->step == ServedStream::Step::kAccept) accept();
    if (!stream->Advance(ok))
      streams.remove_if([&](const ServedStream& each) { return &each == stream; });
  }
}

}  // namespace escrow::bench
