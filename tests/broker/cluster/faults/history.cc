#include "tests/broker/cluster/faults/history.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace escrow::testing {
namespace {

std::string OffsetChanged(std::uint64_t offset, const std::string& was, const std::string& is) {
  return absl::StrCat("offset ", offset, " changed from ", was, " to ", is);
}

// Empty if so many of a write's parts may be in the topic.
std::string ObjectionTo(History::Fate fate, std::size_t present, std::size_t parts) {
  switch (fate) {
    case History::Fate::kAcknowledged:
      return present == parts ? "" : "acknowledged but lost: ";
    case History::Fate::kRolledBack:
      return present == 0 ? "" : "rolled back but present: ";
    case History::Fate::kRefused:
      return present == 0 ? "" : "refused but present: ";
    case History::Fate::kUnknown:
      break;
  }
  return present == 0 || present == parts ? "" : "present in part: ";
}

}  // namespace

History::History(const std::vector<std::string>& other_groups) {
  delivered_.try_emplace(kAcker);
  for (const std::string& group : other_groups) delivered_.try_emplace(group);
}

void History::Wrote(std::vector<std::string> bodies, Fate fate) {
  const std::lock_guard lock(mutex_);
  writes_.push_back({std::move(bodies), fate});
  ++counts_[fate];
}

void History::Saw(std::uint64_t offset, const std::string& body) {
  const std::lock_guard lock(mutex_);
  const std::string& first = seen_.try_emplace(offset, body).first->second;
  if (first != body) violations_.insert(OffsetChanged(offset, first, body));
}

void History::SawEnd(std::uint64_t end, std::uint64_t known_before) {
  if (end < known_before)
    Violate(absl::StrCat("the end went back from ", known_before, " to ", end));
}

void History::Delivered(std::uint64_t offset, const std::string& body, const std::string& group) {
  Saw(offset, body);
  const std::lock_guard lock(mutex_);
  delivered_.at(group).insert(body);
  if (group == kAcker && acked_.contains(body)) {
    violations_.insert("delivered after its ack: " + body);
  }
}

void History::Acked(const std::string& body) {
  const std::lock_guard lock(mutex_);
  acked_.insert(body);
}

void History::Violate(std::string violation) {
  const std::lock_guard lock(mutex_);
  violations_.insert(std::move(violation));
}

std::uint64_t History::known_end() const {
  const std::lock_guard lock(mutex_);
  return seen_.empty() ? 0 : seen_.rbegin()->first + 1;
}

std::size_t History::CountOf(Fate fate) const {
  const std::lock_guard lock(mutex_);
  return counts_.contains(fate) ? counts_.at(fate) : 0;
}

bool History::HasDelivered(const std::vector<std::string>& bodies) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(delivered_, [&](const auto& group) {
    return std::ranges::all_of(bodies,
                               [&](const auto& body) { return group.second.contains(body); });
  });
}

std::vector<std::string> History::Judge(const std::vector<std::string>& topic) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> violations(violations_.begin(), violations_.end());
  for (const auto& [offset, body] : seen_) {
    const std::string now = offset < topic.size() ? topic[offset] : "nothing";
    if (now != body) violations.push_back(OffsetChanged(offset, body, now));
  }
  std::set<std::string> unclaimed;
  for (const std::string& body : topic) {
    if (!unclaimed.insert(body).second) violations.push_back("present twice: " + body);
    for (const auto& [group, delivered] : delivered_) {
      if (delivered.contains(body)) continue;
      violations.push_back(absl::StrCat("never delivered to ", group, ": ", body));
    }
  }
  for (const auto& [bodies, fate] : writes_) {
    std::size_t present = 0;
    for (const std::string& body : bodies) present += unclaimed.erase(body);
    const std::string objection = ObjectionTo(fate, present, bodies.size());
    if (!objection.empty()) violations.push_back(objection + bodies.front());
  }
  for (const std::string& body : unclaimed) violations.push_back("never written: " + body);
  return violations;
}

}  // namespace escrow::testing
