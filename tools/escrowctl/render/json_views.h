// The JSON forms of the broker's answers. Scripts rely on them: add fields, never change one.
#pragma once

#include <cstdint>
#include <string>

#include "escrow/v1/admin.pb.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

std::string MessageId(const std::string& transaction_id, std::uint32_t part);

Json ToJson(v1::TransactionState state);
Json ToJson(v1::WaitReason reason);
Json ToJson(v1::Error::Code code);
Json ToJson(const v1::TransactionInfo& transaction);
Json ToJson(const v1::GetTransactionResponse& found);
Json ToJson(const v1::TransactionEvent& event);
Json ToJson(const v1::Placement& placement);
Json ToJson(const v1::StoredMessage& stored);
Json ToJson(const v1::Delivery& delivery);
Json ToJson(const v1::DamagedMessage& damaged);
Json ToJson(const v1::ReadHiddenTopicResponse::Entry& entry);
Json ToJson(const v1::AttachmentInfo& owner);
Json ToJson(const v1::TopicInfo& topic);
Json ToJson(const v1::GroupInfo& group);
Json ToJson(const v1::GroupSettings& settings);
Json ToJson(const v1::FilterInfo& info);
Json ToJson(const v1::Pause& pause);
Json ToJson(const v1::GetStatusResponse& status);
Json ToJson(const v1::Finding& finding, std::int64_t now_ms);
Json ToJson(const v1::BranchInfo& branch);
Json ToJson(const v1::ProducerGroupInfo& group);
Json ToJson(const v1::AuditEntry& entry);
Json ToJson(const v1::Fate& fate);
Json ToJson(const v1::GroupTrace& trace);
Json ToJson(const v1::MessageTrace& trace);
Json ToJson(const v1::TransactionTrace& trace);

// What a group is doing about a topic, and that name in words for people. The console shows them
// too.
const char* ActivityOf(const v1::GroupInfo& group, const v1::Pause& pause);
std::string AsActivity(const Json& activity);

template <typename Item>
Json ToJson(const google::protobuf::RepeatedPtrField<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(ToJson(item));
  return array;
}

}  // namespace escrow::ctl
