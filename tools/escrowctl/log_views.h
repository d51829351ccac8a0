// The JSON forms of what the offline commands find. As with views.h, scripts rely on them.
#pragma once

#include "tools/escrowctl/offline/repair_plan.h"
#include "tools/escrowctl/output.h"

namespace escrow::ctl {

// The fields that are set, under their names in records.proto.
Json FieldsJson(const google::protobuf::Message& message);

Json DamageJson(const Examination& found);
Columns DamageColumns();
Json ToJson(const Examination& found);

Json PlanJson(const Examination& found, const RepairPlan& plan);
Report DescribePlan(const Json& plan);

}  // namespace escrow::ctl
