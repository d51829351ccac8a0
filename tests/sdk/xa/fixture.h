#pragma once

#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "escrow/xa_session.h"
#include "tests/sdk/fixture.h"

namespace escrow {

inline void PrintTo(const XaResult& result, std::ostream* stream) {
  *stream << static_cast<int>(result.code) << " (" << result.detail << ")";
}

inline void PrintTo(const Xid& xid, std::ostream* stream) { *stream << xid.name(); }

namespace testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

MATCHER(XaOk, "") { return arg.ok(); }
MATCHER_P(Gives, code, "") { return arg.code == code; }

// Work comes from the topic "in", and results go to "orders".
class XaTest : public SdkTest {
 protected:
  static inline const PullOptions kAtOnce{.wait = std::chrono::milliseconds(0)};

  // Through the proxy.
  XaSession NewSession(std::chrono::milliseconds request_timeout = kPatience) const {
    return XaSession::Connect({.brokers = {proxy.address()},
                               .group = "billing",
                               .timeout = std::chrono::hours(1),
                               .connection = {.request_timeout = request_timeout}})
        .value();
  }

  // Of another group, and at the broker itself.
  XaSession NewManager() const {
    return XaSession::Connect({.brokers = {broker.address()}, .group = "manager"}).value();
  }

  void Feed(const std::string& body) const {
    ASSERT_THAT(NewProducer().Send({.topic = "in", .body = body}), Succeeds());
  }

  // Leases what the group "billing" can get from "in" now.
  std::vector<std::string> Available() const {
    const Pulled pulled = NewConsumer().Pull("in", kAtOnce).value();
    std::vector<std::string> bodies;
    bodies.reserve(pulled.deliveries.size());
    for (const Delivery& input : pulled.deliveries) bodies.push_back(input.body());
    return bodies;
  }

  // The inputs that the group "billing" has not acknowledged.
  std::uint64_t Unacknowledged() const {
    const v1::Reply reply = Ask(v1::Command::kListGroups, v1::ListGroupsRequest());
    return reply.list_groups().groups().at(0).lag();
  }

  // Leaves an ended branch that has received one input, and sent its body on.
  void Forward(XaSession& session, const Xid& branch, const std::string& body) const {
    Feed(body);
    ASSERT_THAT(session.Start(branch), XaOk());
    const Pulled pulled = session.Receive("in").value();
    ASSERT_THAT(pulled.deliveries, SizeIs(1));
    ASSERT_THAT(session.Send(Order(pulled.deliveries[0].body())), Succeeds());
    ASSERT_THAT(session.End(branch), XaOk());
  }

  // With no state if the broker has no such branch.
  v1::BranchInfo Branch(const Xid& branch) const {
    v1::GetBranchRequest request;
    request.set_name(branch.name());
    return TryAsk(v1::Command::kGetBranch, request).value_or(v1::Reply()).get_branch().branch();
  }

  [[nodiscard]] bool WaitForBranch(const Xid& branch, v1::BranchState state) const {
    return WaitUntil([&] { return Branch(branch).state() == state; });
  }

  void Force(const Xid& branch, v1::ForceBranchRequest::Action action) const {
    v1::ForceBranchRequest request;
    request.set_name(branch.name());
    request.set_action(action);
    request.set_operator_name("on-call");
    request.set_reason("the manager's log is lost");
    Ask(v1::Command::kForceBranch, request);
  }

  const Xid xid{7, std::string("order\0\xff", 7), "a"};
  const Xid other{7, xid.global_id, "b"};
};

}  // namespace testing
}  // namespace escrow
