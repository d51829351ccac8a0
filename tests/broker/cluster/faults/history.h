// What the clients of one topic were told, and whether all of it can be true.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace escrow::testing {

// Messages are known by their bodies, which all differ. Thread-safe.
class History {
 public:
  // What a writer knows of messages that take effect together.
  enum class Fate : std::uint8_t { kAcknowledged, kRolledBack, kRefused, kUnknown };

  // The consumer group whose acks are recorded.
  static constexpr const char* kAcker = "acker";

  // Each of `other_groups` is owed every message too, and may get it any number of times.
  explicit History(const std::vector<std::string>& other_groups = {});

  void Wrote(std::vector<std::string> bodies, Fate fate);
  // A writer, reader or consumer was shown this message at this offset.
  void Saw(std::uint64_t offset, const std::string& body);
  // A read found the topic to end at `end`, and `known_end` was this before the read began.
  void SawEnd(std::uint64_t end, std::uint64_t known_before);
  // To `kAcker`, by a pull that began after every `Acked` so far.
  void Delivered(std::uint64_t offset, const std::string& body, const std::string& group = kAcker);
  void Acked(const std::string& body);
  void Violate(std::string violation);

  // Past the highest offset that anyone was shown.
  std::uint64_t known_end() const;
  std::size_t CountOf(Fate fate) const;
  bool HasDelivered(const std::vector<std::string>& bodies) const;

  // `topic` is all of it by offset, once nothing is undecided. Gives every broken promise.
  std::vector<std::string> Judge(const std::vector<std::string>& topic) const;

 private:
  struct Write {
    std::vector<std::string> bodies;
    Fate fate;
  };

  mutable std::mutex mutex_;
  std::vector<Write> writes_;
  std::map<Fate, std::size_t> counts_;
  std::map<std::uint64_t, std::string> seen_;
  // By group.
  std::map<std::string, std::set<std::string>> delivered_;
  std::set<std::string> acked_;
  std::set<std::string> violations_;
};

}  // namespace escrow::testing
