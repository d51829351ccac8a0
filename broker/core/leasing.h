// The rules for consumer groups and their leases: an acknowledged message never returns.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "broker/core/context.h"

namespace escrow::core {

using LeaseVisitor = absl::FunctionRef<void(Subscription&, std::uint64_t offset, Lease)>;

// Visits the receipt's lease if it is still open. A receipt for an acknowledged message is fine.
Refusal VisitLease(Context& context, const std::string& text, LeaseVisitor visit);

// Finds the group's subscription to the topic, or makes it.
Refusal Subscribe(Context& context, const std::string& group, const std::string& topic,
                  const v1::Start& start, bool may_create, Subscription*& subscription);
Refusal CreateGroup(Context& context, const v1::CreateGroupRequest& request, Call& call);

// These add to `changed` the subscriptions whose waiting pulls may now get something.
Refusal Ack(Context& context, const v1::AckRequest& request, Call& call,
            std::vector<SubscriptionId>& changed);
Refusal Nack(Context& context, const v1::NackRequest& request, Call& call,
             std::vector<SubscriptionId>& changed);
Refusal Extend(Context& context, const v1::ExtendRequest& request, Call& call,
               std::vector<SubscriptionId>& changed);

}  // namespace escrow::core
