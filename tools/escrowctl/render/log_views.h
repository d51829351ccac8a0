// The JSON forms of what the offline commands find. As with json_views.h, scripts rely on them.
#pragma once

#include "broker/repair/repair_plan.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// The fields that are set, under their names in records.proto.
Json FieldsJson(const google::protobuf::Message& message);

Json DamageJson(const repair::LogAnalysis& found);
Columns DamageColumns();
Json ToJson(const repair::LogAnalysis& found);

Json PlanJson(const repair::LogAnalysis& found, const repair::RepairPlan& plan);
Report DescribePlan(const Json& plan);

}  // namespace escrow::ctl
