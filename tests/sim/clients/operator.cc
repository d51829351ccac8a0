#include "tests/sim/clients/operator.h"

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <array>

#include "absl/strings/substitute.h"

namespace escrow::sim {

void Operator::OnStart() {
  static constexpr std::array kOperations{
      &Operator::Inspect, &Operator::Inspect,  &Operator::Inspect, &Operator::Replay,
      &Operator::Force,   &Operator::CheckNow, &Operator::Pause,   &Operator::Resend,
      &Operator::Force,   &Operator::ReadLog,  &Operator::Recall};
  if (!world().stormy) return;
  if (is_backed_up()) return After(400ms, [this] { OnStart(); });
  if (!databases_.ids.empty()) (this->*random().Among(kOperations))();
  if (world().scenario.managers > 0 && random().Percent(40)) ForceBranch();
  if (random().Percent(60)) interfere_with_groups();
  After(random().UpTo(400ms), [this] { OnStart(); });
}

v1::Reply Operator::Ask(const std::string& command) {
  auto reply = std::make_shared<std::optional<v1::Reply>>();
  Post(command, [reply](const v1::Reply& answer) { *reply = answer; });
  for (const Millis end = world().now() + 1min; !*reply && world().now() < end;) {
    world().RunFor(50ms);
  }
  world().Require(reply->has_value(), "no reply to ", command);
  return reply->value_or(v1::Reply());
}

void Operator::Post(const std::string& command, Handler on_reply) {
  v1::Command parsed;
  CHECK(google::protobuf::TextFormat::ParseFromString(command, &parsed)) << command;
  Call(std::move(parsed), std::move(on_reply));
}

std::string Operator::SomeTransaction() {
  const std::vector<std::string>& ids = databases_.ids;
  const std::size_t newest =
      random().Percent(70) ? std::min<std::size_t>(ids.size(), 6) : ids.size();
  return ids[ids.size() - 1 - (random().Next() % newest)];
}

void Operator::Inspect() {
  for (int i = 0; i < 3; ++i)
    Post(absl::Substitute("trace { key_or_id: '$0' }", SomeTransaction()));
  Post(absl::Substitute("get_transaction { id: '$0' }", SomeTransaction()));
  Post(
      random().OneOf({"list_transactions { page_size: 1000 }", "list_groups {}", "get_status {}"}));
}

void Operator::Replay() {
  Post(absl::Substitute("read { topic: '$0' max_messages: 8 }", random().Among(kTopics)));
}

void Operator::Force() {
  if (!random().Percent(world().scenario.forced_decisions)) return;
  const std::string id = SomeTransaction();
  Post(absl::Substitute("force_decision { id: '$0' outcome: $1 operator_name: 'operator' }", id,
                        random().OneOf({"OUTCOME_COMMIT", "OUTCOME_ROLLBACK"})));
  Post(absl::Substitute("dismiss_conflict { id: '$0' }",
                        random().Percent(50) ? id : SomeTransaction()));
}

void Operator::ForceBranch() {
  Post("list_branches { page_size: 1000 }", [this](const v1::Reply& reply) {
    const auto& branches = reply.list_branches().branches();
    if (branches.empty() || !world().stormy || !random().Percent(world().scenario.forced_decisions))
      return;
    const v1::BranchInfo& branch = random().Among(branches);
    const std::string& name = random().Percent(50) ? branch.name() : branch.transaction_id();
    Post(absl::Substitute("force_branch { name: '$0' action: $1 operator_name: 'operator' }", name,
                          random().OneOf({"COMMIT", "COMMIT", "ROLLBACK", "ROLLBACK", "FORGET"})));
  });
}

void Operator::CheckNow() { Post(absl::Substitute("check_now { id: '$0' }", SomeTransaction())); }

void Operator::Pause() {
  const char* what = random().OneOf({"checks", "delivery"});
  Post(absl::Substitute("set_pause { $0: $1 }", what, random().Percent(15)));
}

void Operator::Resend() {
  if (!world().scenario.resends) return;
  const std::string id = SomeTransaction();
  Post(absl::Substitute("get_transaction { id: '$0' }", id), [=, this](const v1::Reply& reply) {
    const v1::TransactionInfo& info = reply.get_transaction().transaction();
    // The model does not know how much of a staged transaction had arrived.
    if (info.state() == v1::TRANSACTION_STATE_ROLLED_BACK && info.acks() == 0 &&
        !reply.get_transaction().messages().empty() && databases_.rows.contains(id)) {
      Post(absl::Substitute("resend { id: '$0' }", id));
    }
  });
}

void Operator::Recall() {
  if (world().scenario.delays > 0)
    Post(absl::Substitute("recall { message_id: '$0' }", SomeTransaction()));
}

// As a backup does, this keeps retention from deleting files for a while.
void Operator::ReadLog() {
  if (!random().Percent(15)) return;
  Post("read_log {}", [this](const v1::Reply& /*reply*/) {
    After(random().UpTo(2s), [this] { Post("read_log { done: true }"); });
  });
}

}  // namespace escrow::sim
