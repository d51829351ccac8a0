// A transaction manager's calls.
#pragma once

#include "tests/broker/core/test_broker.h"
#include "tests/support/xa_codes.h"

namespace escrow::testing {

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
