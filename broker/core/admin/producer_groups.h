// Producer groups as operators see and configure them.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/check_scheduler.h"
#include "broker/core/transactions/checkers.h"
#include "broker/core/writer.h"

namespace escrow::core {

class ProducerGroupAdmin {
 public:
  ProducerGroupAdmin(const State& state, Writer& writer, const Config& config,
                     const Sessions& sessions, const Checkers& checkers)
      : state_(state), writer_(writer), config_(config), sessions_(sessions), checkers_(checkers) {}

  Refusal ListProducerGroups(const v1::ListProducerGroupsRequest& request, Call& call);
  Refusal ConfigureProducerGroup(const v1::ConfigureProducerGroupRequest& request, Call& call);

 private:
  void DescribeProducerGroups(const std::map<absl::string_view, v1::ProducerGroupInfo*>& groups);

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Sessions& sessions_;
  const Checkers& checkers_;
};

}  // namespace escrow::core
