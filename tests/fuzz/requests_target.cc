// Any bytes that decode as a frame: each command gets one reply that a client can decode, and the
// broker recovers from what it wrote.
#include <glog/logging.h>

#include <set>

#include "absl/strings/substitute.h"
#include "tests/fuzz/inline_broker.h"
#include "tests/fuzz/targets.h"

namespace escrow::fuzz {
namespace {

// Most XA calls reach far only after others, so each seed is the life of a branch.
void AddBranchSeeds(const std::string& producer, const std::string& receipt,
                    std::vector<std::string>& seeds) {
  const std::string work =
      "{ xa { id: '$0-10' verb: START $2 timeout_ms: 1000 } },"
      "{ xa_work { id: '$0-11' $2 messages { topic: 't' ordering_key: 'k' } receipts: '$1' } },";
  const std::string suspend = "{ xa { id: '$0-12' verb: END $2 flags: 0x02000000 } },";
  const std::string end = "{ xa { id: '$0-20' verb: END $2 flags: 0x04000000 } },";
  const std::string prepare = end + "{ xa { id: '$0-21' verb: PREPARE $2 } },";
  for (const std::string& rest : std::vector<std::string>{
           suspend + "{ xa { id: '$0-13' verb: START $2 flags: 0x08000000 } }",
           "{ xa { id: '$0-12' verb: END $2 flags: 0x20000000 } }, { xa { verb: ROLLBACK $2 } }",
           end + "{ xa { id: '$0-21' verb: START $2 flags: 0x00200000 } }",
           end + "{ xa { verb: COMMIT $2 flags: 0x40000000 } }",
           prepare + "{ xa { verb: RECOVER } }, { get_branch { name: '1:67:71' } }",
           prepare + "{ xa { verb: COMMIT $2 } }, { get_transaction { id: '$0-10' } }",
           prepare + "{ force_branch { name: '$0-10' action: COMMIT reason: 'r' } },"
                     "{ xa { verb: ROLLBACK $2 } }, { xa { verb: FORGET $2 } }",
           suspend + "{ force_branch { name: '1:67:71' action: ROLLBACK } }, { list_branches {} },"
                     "{ force_branch { name: '1:67:71' action: FORGET operator_name: 'o' } }",
       }) {
    const char* xid = "xid { format_id: 1 global_id: 'g' qualifier: 'q' }";
    seeds.push_back(
        FrameFromText(absl::Substitute(work + rest, producer, receipt, xid)).SerializeAsString());
  }
}

}  // namespace

void FuzzRequests(absl::string_view input) {
  v1::ClientFrame frame;
  if (!frame.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  std::multiset<std::uint64_t> asked;
  for (const v1::Command& command : frame.commands()) asked.insert(command.request_id());

  InlineBroker broker;
  CHECK_EQ(broker.Start(), absl::OkStatus());
  broker.Populate();
  broker.replies.clear();
  broker.Execute(std::move(frame));
  broker.Advance(std::chrono::minutes(10));
  broker.EndInput();

  std::multiset<std::uint64_t> answered;
  for (const v1::Reply& reply : broker.replies) {
    answered.insert(reply.request_id());
    CHECK(v1::Reply().ParseFromString(reply.SerializeAsString())) << reply.ShortDebugString();
    CHECK(reply.response_case() != v1::Reply::RESPONSE_NOT_SET);
    CHECK(!reply.has_error() || !reply.error().message().empty());
  }
  CHECK(asked == answered);

  broker.Advance(2 * broker.options.retention.age);
  const std::size_t undecided = broker.undecided();
  broker.disk.CutPower(0);
  broker.store.rows.clear();
  CHECK_EQ(broker.Start(), absl::OkStatus());
  CHECK_EQ(broker.undecided(), undecided);
}

std::vector<std::string> RequestSeeds() {
  InlineBroker broker;
  CHECK_EQ(broker.Start(), absl::OkStatus());
  broker.Populate();
  const std::string& producer = broker.replies.front().register_producer().producer_id();
  const std::string& receipt = broker.replies.back().pull().deliveries(0).receipt();

  std::vector<std::string> seeds;
  v1::ClientFrame all;
  for (const char* command : {
           "register_producer { group: 'shop' producer_id: '$0' client_name: 'c' }",
           "send { id: '$0-4' messages { topic: 'u' tag: 'a' properties { key: 'k' } } }",
           "send { retry_key: 'r' messages { topic: 't' body: 'b' } }",
           "prepare { id: '$0-5' check_after_ms: 1 messages: [{ topic: 't' }, { topic: 'u' }] }",
           "prepare { group: 'bank' retry_key: 'r' messages { topic: 't' keys: 'k' } }",
           "decide { id: '$0-2' outcome: OUTCOME_ROLLBACK }",
           "check_now { id: '$0-1' operator_name: 'o' }",
           "answer { id: '$0-1' detail: 'unknown' }",
           "answer { id: '$0-1' outcome: OUTCOME_COMMIT }",
           "force_decision { id: '$0-1' outcome: OUTCOME_ROLLBACK operator_name: 'o' reason: 'r' }",
           "request_id: 7 pull { group: 'h' topic: 't' wait_ms: 9 start { end: true } }",
           "cancel { request_id: 7 }",
           "extend { receipts: '$1' lease_ms: 1 }",
           "nack { receipts: '$1' delay_ms: 0 }",
           "ack { receipts: '$1' }",
           "read { topic: 't' max_messages: 1 max_bytes: 1 start { released_at_ms: 1 } }",
           "list_transactions { topic: 't' group: 'shop' older_than_ms: 1 page_token: '0' }",
           "get_transaction { id: '$0-2.0' }",
           "list_topics { include_hidden: true page_size: 1 page_token: 't' }",
           "get_topic { name: 't' }",
           "create_topic { name: 'v' }",
           "read_hidden_topic { topic: 'RMQ_SYS_TRANS_OP_HALF_TOPIC' offset: 1 max_entries: 2 }",
           "list_groups { group: 'g' page_size: 1 page_token: 'g t' }",
           "create_group { group: 'i' topic: 't' start { offset: 1 } }",
           "configure_group { group: 'g' settings { let_expire: true } }",
           "get_status {}",
           "set_pause { checks: true delivery: true reason: 'r' }",
           "read_log { position: 0 }",
           "xa { verb: RECOVER }",
           "list_branches { state: BRANCH_STATE_PREPARED page_size: 1 page_token: '1:61:' }",
       }) {
    const v1::ClientFrame frame =
        FrameFromText("{" + absl::Substitute(command, producer, receipt) + "}");
    seeds.push_back(frame.SerializeAsString());
    all.MergeFrom(frame);
  }
  seeds.push_back(all.SerializeAsString());
  AddBranchSeeds(producer, receipt, seeds);
  return seeds;
}

}  // namespace escrow::fuzz
