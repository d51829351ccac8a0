// A real broker whose data directory the test copies, reads and damages.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "escrow/producer.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {

namespace fs = std::filesystem;

// The files of `directory` whose names match, sorted.
std::vector<fs::path> FilesIn(const fs::path& directory, const std::string& pattern);
// Every file below `directory`, with a hash of its content.
std::map<fs::path, std::size_t> Fingerprint(const fs::path& directory);
void ReplaceDirectory(const fs::path& directory, const fs::path& by);
void Overwrite(const fs::path& file, std::uint64_t offset, const std::string& bytes);
void FlipBit(const fs::path& file, std::uint64_t offset);

class DataTest : public Escrowctl {
 protected:
  struct Place {
    fs::path file;
    std::uint64_t offset = 0;
  };

  void Restart(Args flags);
  // With a log of 256 KiB in small segments.
  void RestartSmall(Args flags = {});
  Producer Connect(CheckCallback on_check = {}) const;

  std::string Send(const std::string& body) const;
  std::string Commit(const std::string& id) const;
  // Sends to a topic that nobody reads: until a checkpoint is due, or until the files of a small
  // log have all been replaced.
  void PassCheckpoint() const;
  void TurnOver() const;
  // Leases the next message of "orders" to "billing" for 12 hours, and gives its receipt.
  std::string Lease() const;
  bool Ack(const std::string& receipt) const;
  std::vector<Json> Bodies(const std::string& topic = "orders") const;
  // All that the broker can tell, apart from its clock. Waits while it rebuilds its index.
  Json Snapshot() const;

  // Runs `escrowctl log ...` on the broker's directory.
  ProcessResult Log(Args args, std::string input = "") const;
  Json LogJson(Args args, int exit_code = 0) const;
  // The position of the last item of this kind in whose fields `text` appears.
  std::uint64_t PositionOf(const std::string& kind, const std::string& text) const;
  Place PlaceOf(std::uint64_t position) const;
  // Flips a bit in the content of the item at `position`.
  Place Spoil(std::uint64_t position) const;
  std::vector<fs::path> Segments() const;
  ProcessResult RunBrokerOn(const fs::path& directory) const;

  TempDir scratch_;
};

}  // namespace escrow::testing
