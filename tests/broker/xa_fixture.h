// A transaction manager's calls, with X/Open's own numbers rather than the broker's names for them.
#pragma once

#include "tests/broker/test_broker.h"

namespace escrow::testing {

inline constexpr std::uint32_t kTmMigrate = 0x00100000;
inline constexpr std::uint32_t kTmJoin = 0x00200000;
inline constexpr std::uint32_t kTmSuspend = 0x02000000;
inline constexpr std::uint32_t kTmSuccess = 0x04000000;
inline constexpr std::uint32_t kTmResume = 0x08000000;
inline constexpr std::uint32_t kTmNoWait = 0x10000000;
inline constexpr std::uint32_t kTmFail = 0x20000000;
inline constexpr std::uint32_t kTmOnePhase = 0x40000000;
inline constexpr std::uint32_t kTmAsync = 0x80000000;

inline constexpr int kXaOk = 0;
inline constexpr int kXaRdOnly = 3;
inline constexpr int kXaHeurRb = 6;
inline constexpr int kXaHeurCom = 7;
inline constexpr int kXaRbRollback = 100;
inline constexpr int kXaRbCommFail = 101;
inline constexpr int kXaRbTimeout = 106;
inline constexpr int kXaErAsync = -2;
inline constexpr int kXaErRmErr = -3;
inline constexpr int kXaErNota = -4;
inline constexpr int kXaErInval = -5;
inline constexpr int kXaErProto = -6;
inline constexpr int kXaErDupId = -8;

class XaTest : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    manager = Register("shop");
  }

  // Names the branch that the calls below are about.
  void UseXid(const std::string& global_id) {
    xid = "xid { format_id: 7 global_id: '" + global_id + "' qualifier: 'q' }";
  }
  v1::Reply XaAs(const std::string& id, const std::string& verb, std::uint32_t flags = 0) {
    return Call("xa { id: '$0' verb: $1 flags: $2 $3 }", id, verb, flags, xid);
  }
  int Xa(Producer& session, const std::string& verb, std::uint32_t flags = 0) {
    const v1::Reply reply = XaAs(session.NextId(), verb, flags);
    EXPECT_THAT(reply, IsAccepted());
    return reply.xa().code();
  }
  int Xa(const std::string& verb, std::uint32_t flags = 0) { return Xa(manager, verb, flags); }
  v1::Reply WorkAs(const std::string& id, const std::string& operations) {
    return Call("xa_work { id: '$0' $1 $2 }", id, xid, operations);
  }
  v1::Reply Work(const std::string& operations) { return WorkAs(manager.NextId(), operations); }
  static std::string Sending(const std::string& body) {
    return "messages { topic: 'out' body: '" + body + "' } ";
  }

  // Leaves the branch active with one ack and one send, and gives its transaction's id.
  std::string StartWithWork() {
    Send("in");
    const std::string receipt = Pull().at(0).receipt();
    std::string id = manager.NextId();
    EXPECT_EQ(XaAs(id, "START").xa().code(), kXaOk);
    EXPECT_THAT(Work(Sending("out") + "receipts: '" + receipt + "'"), IsAccepted());
    return id;
  }
  std::string PrepareWithWork() {
    std::string id = StartWithWork();
    EXPECT_EQ(Xa("END", kTmSuccess), kXaOk);
    EXPECT_EQ(Xa("PREPARE"), kXaOk);
    return id;
  }
  v1::Reply Force(const std::string& name, const std::string& action) {
    return Call("force_branch { name: '$0' action: $1 operator_name: 'ops' reason: 'outage' }",
                name, action);
  }
  v1::BranchInfo Branch(const std::string& name) {
    return Call("get_branch { name: '$0' }", name).get_branch().branch();
  }
  std::vector<std::string> Recover() {
    std::vector<std::string> global_ids;
    const v1::Reply reply = Call("xa { verb: RECOVER }");
    for (const v1::Xid& found : reply.xa().xids()) global_ids.push_back(found.global_id());
    return global_ids;
  }

  // The effects of StartWithWork(), as consumers see them.
  std::string Effects() {
    const std::size_t sent = Drain("audit", "out").size();
    const std::size_t returned = Drain().size();
    const v1::Reply groups = Call("list_groups { group: 'g' }");
    const std::uint64_t held = groups.list_groups().groups(0).lag();
    if (sent == 1 && returned == 0 && held == 0) return "committed";
    if (sent == 0 && returned == 1 && held == 0) return "rolled back";
    if (sent == 0 && returned == 0 && held == 1) return "undecided";
    return absl::Substitute("$0 sent, $1 returned, $2 held", sent, returned, held);
  }

  Producer manager;
  std::string xid = "xid { format_id: 7 global_id: 'g1' qualifier: 'q' }";
};

}  // namespace escrow::testing
