#include "tools/escrowctl/render/log_views.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "broker/core/state/branches.h"

namespace escrow::ctl {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using storage::Damage;

// For people; JSON has them all.
constexpr std::size_t kMostNamed = 20;

// `rank` is unused unless the field is repeated.
Json ValueJson(const Message& message, const FieldDescriptor* field, int rank) {
  using google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto one, auto of_many) {
    return field->is_repeated() ? (reflection.*of_many)(message, field, rank)
                                : (reflection.*one)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64: {
      const std::uint64_t value = get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
      // These are random ids, which many readers of JSON would round.
      if (field->type() != FieldDescriptor::TYPE_FIXED64) return value;
      return absl::StrCat(absl::Hex(value, absl::kZeroPad16));
    }
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return get(&Reflection::GetString, &Reflection::GetRepeatedString);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  return FieldsJson(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, rank)
                                         : reflection.GetMessage(message, field));
}

std::pair<const char*, const char*> NameAndMeaning(Damage::Kind kind) {
  switch (kind) {
    case Damage::Kind::kTornTail:
      return {"torn_tail",
              "the last write is incomplete, as after a crash; the broker sets it aside"};
    case Damage::Kind::kBody:
      return {"body", "a message is damaged"};
    case Damage::Kind::kSegmentHeader:
      return {"segment_header", "the file's header is damaged"};
    case Damage::Kind::kBatchHeader:
      return {"batch_header", "a batch's header is damaged; its content is whole"};
    case Damage::Kind::kRecord:
      return {"record", "a record is damaged"};
    case Damage::Kind::kBatches:
      break;
  }
  return {"batches", "batches are damaged, or the file is cut short, or the next one is missing"};
}

Json DamageRow(const repair::LogAnalysis& found, const Damage& damage) {
  const auto [name, meaning] = NameAndMeaning(damage.kind);
  Json messages = Json::array();
  for (auto damaged = std::ranges::lower_bound(found.damaged_bodies, damage.from, {},
                                               &repair::DamagedBody::body);
       damaged != found.damaged_bodies.end() && damaged->body < damage.to; ++damaged) {
    messages.push_back({{"transaction_id", damaged->transaction_id},
                        {"topic", found.TopicName(damaged->topic)},
                        {"offset", damaged->offset}});
  }
  return {{"kind", name},
          {"file", damage.segment.path},
          {"offset", damage.file_offset()},
          {"bytes", damage.size()},
          {"position", ToInteger(damage.from)},
          {"detail", meaning},
          {"messages", messages}};
}

Json MissingHeadRow(const repair::LogAnalysis& found) {
  return {{"kind", "missing_head"},
          {"file", found.log.segments.front().path},
          {"offset", 0},
          {"bytes", nullptr},
          {"position", ToInteger(found.log.start())},
          {"detail", "the segments before this one are missing, or the record of their end is"},
          {"messages", Json::array()}};
}

std::string JoinSome(const Json& items, std::string (*format)(const Json&)) {
  std::vector<std::string> named;
  for (std::size_t i = 0; i < std::min(items.size(), kMostNamed); ++i) {
    named.push_back(format(items[i]));
  }
  if (items.size() > kMostNamed) {
    named.push_back(absl::StrCat("and ", items.size() - kMostNamed, " more (see --json)"));
  }
  return absl::StrJoin(named, ", ");
}

std::string AsLostMessage(const Json& message) {
  const std::string id = AsText(message.at("transaction_id"));
  return absl::StrCat(AsText(message.at("topic")), " offset ", AsText(message.at("offset")),
                      id.empty() ? "" : " (" + id + ")");
}

std::string AsDamageDetail(const Json& damage) {
  const Json& messages = damage.at("messages");
  return AsText(damage.at("detail")) +
         (messages.empty() ? "" : ": " + JoinSome(messages, AsLostMessage));
}

void AddRanges(Json& rows, const Json& owner, const repair::OffsetSet& offsets) {
  for (const auto& [first, end] : offsets.ranges()) {
    rows.push_back(owner);
    rows.back().update({{"first", first}, {"last", end - 1}});
  }
}

Json RangesJson(const repair::LogAnalysis& found,
                const std::map<std::uint32_t, repair::OffsetSet>& by_topic) {
  Json rows = Json::array();
  for (const auto& [topic, offsets] : by_topic) {
    AddRanges(rows, {{"topic", found.TopicName(topic)}}, offsets);
  }
  return rows;
}

std::string AsRange(const Json& range) {
  const Json& first = range.at("first");
  const Json& last = range.at("last");
  return absl::StrCat(range.contains("group") ? AsText(range.at("group")) + " on " : "",
                      AsText(range.at("topic")), " ", AsText(first),
                      first == last ? "" : " to " + AsText(last));
}

std::string AsRanges(const Json& ranges) { return JoinSome(ranges, AsRange); }
std::string AsIds(const Json& ids) { return JoinSome(ids, AsText); }

Json CutJson(const repair::LogAnalysis& found, const repair::RepairPlan& plan) {
  const LogPosition position = plan.end.position;
  const storage::Segment& segment = found.log.SegmentAt(position);
  const repair::CutOff& cut = plan.cut_off;
  Json acks = Json::array();
  for (const auto& [reader, offsets] : cut.acks) {
    AddRanges(acks, {{"group", reader.first}, {"topic", found.TopicName(reader.second)}}, offsets);
  }
  return {{"file", segment.path},
          {"offset", segment.FileOffset(position)},
          {"position", ToInteger(position)},
          {"bytes", found.log.end.position - position},
          {"offsets", RangesJson(found, cut.offsets)},
          {"prepared", cut.prepared},
          {"committed", cut.committed},
          {"rolled_back", cut.rolled_back},
          {"held", cut.held},
          {"recalled", cut.recalled},
          {"branches", cut.branches},
          {"acks", acks},
          {"records", cut.records}};
}

void DescribeCut(const Json& cut, Report& report) {
  report.Line().Line(absl::StrCat("The log is cut at offset ", AsText(cut.at("offset")), " of ",
                                  AsText(cut.at("file")), " (position ", AsText(cut.at("position")),
                                  ")."));
  report.Line(absl::StrCat("The ", AsText(cut.at("bytes")),
                           " bytes from there on are given up: what the damage hides, and this."));
  report.Fields(cut, {{"  Messages gone, offsets to be reused", "offsets", AsRanges},
                      {"  Transactions gone", "prepared", AsIds},
                      {"  Delayed or held-back sends gone", "held", AsIds},
                      {"  Commits undone", "committed", AsIds},
                      {"  Rollbacks undone", "rolled_back", AsIds},
                      {"  Recalls undone", "recalled", AsIds},
                      {"  XA branches set back or gone", "branches", AsIds},
                      {"  Acks undone", "acks", AsRanges},
                      {"  Records", "records"}});
}

}  // namespace

Json FieldsJson(const Message& message) {
  if (const auto* id = dynamic_cast<const v1::records::Id*>(&message)) return repair::IdText(*id);
  if (const auto* xid = dynamic_cast<const v1::Xid*>(&message)) return core::NameOf(*xid);
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Json json = Json::object();
  for (const FieldDescriptor* field : fields) {
    Json& value = json[std::string(field->name())];
    if (!field->is_repeated()) {
      value = ValueJson(message, field, 0);
      continue;
    }
    for (int rank = 0; rank < message.GetReflection()->FieldSize(message, field); ++rank) {
      value.push_back(ValueJson(message, field, rank));
    }
  }
  return json;
}

Json DamageJson(const repair::LogAnalysis& found) {
  Json rows = Json::array();
  if (found.LacksHead()) rows.push_back(MissingHeadRow(found));
  for (const Damage& damage : found.log.damage) rows.push_back(DamageRow(found, damage));
  return rows;
}

Columns DamageColumns() {
  return {{"KIND", "kind"},
          {"FILE", "file"},
          {"OFFSET", "offset"},
          {"BYTES", "bytes"},
          {"DETAIL", "", AsDamageDetail}};
}

Json ToJson(const repair::LogAnalysis& found) {
  const storage::WalkResult& log = found.log;
  return {{"segments", log.segments.size()},
          {"start", ToInteger(log.start())},
          {"end", ToInteger(log.end.position)},
          {"bytes", log.end.position - log.start()},
          {"records", found.records},
          {"checkpoint", ToInteger(found.ReplayStart(log.end.position))},
          {"needs_repair", found.NeedsRepair()},
          {"damage", DamageJson(found)}};
}

Json PlanJson(const repair::LogAnalysis& found, const repair::RepairPlan& plan) {
  Json mends = Json::array();
  if (plan.raises_floor) mends.push_back(MissingHeadRow(found));
  for (const Damage& damage : plan.mends) mends.push_back(DamageRow(found, damage));
  Json halves = Json::array();
  for (const auto& [offset, owner] : plan.lost_halves) halves.push_back(repair::IdText(owner));
  return {{"mends", mends},
          {"cut", plan.cuts ? CutJson(found, plan) : Json()},
          {"lost", RangesJson(found, plan.lost)},
          {"lost_halves", halves},
          {"forgotten", plan.forgotten}};
}

Report DescribePlan(const Json& plan) {
  Report report;
  if (!plan.at("mends").empty()) {
    report.Line("Mended in place. But for headers, what these bytes held is given up:");
    report.Table(plan.at("mends"), DamageColumns());
  }
  if (!plan.at("cut").is_null()) DescribeCut(plan.at("cut"), report);
  report.Line().Fields(plan, {{"Offsets that will read as damaged", "lost", AsRanges},
                              {"Undecided or held, with a lost message", "lost_halves", AsIds},
                              {"Decided, but no longer found", "forgotten", AsIds}});
  return report;
}

}  // namespace escrow::ctl
