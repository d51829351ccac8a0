// The rules for giving up what is owed, which only an operator may do.
#pragma once

#include "broker/core/polling.h"

namespace escrow::core {

Refusal DeleteTopic(Context& context, Polling& polling, const v1::DeleteTopicRequest& request,
                    Call& call);
Refusal DeleteGroup(Context& context, Polling& polling, const v1::DeleteGroupRequest& request,
                    Call& call);
Refusal SeekGroup(Context& context, Polling& polling, const v1::SeekGroupRequest& request,
                  Call& call);

}  // namespace escrow::core
