// A file of ids is refused, or gives each transaction once, invents none, and leaves out none that
// has a line to itself.
#include <glog/logging.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "broker/core/base/ids.h"
#include "tests/fuzz/parsers/targets.h"
#include "tools/escrowctl/lists/id_file.h"

namespace escrow::fuzz {

void FuzzIdFile(absl::string_view input) {
  const std::string text(input);
  // Quotes can join pieces of an id, and hold whole lines.
  const bool is_plain = !absl::StrContains(text, '"');
  for (const std::string column : {"", "2", "id"}) {
    const absl::StatusOr<ctl::IdFile> file = ctl::ParseIdFile(text, column);
    if (!file.ok()) continue;
    const std::set<std::string> ids(file->ids.begin(), file->ids.end());
    CHECK(!ids.empty() && ids.size() == file->ids.size());
    CHECK(ctl::ParseIdFile(absl::StrJoin(file->ids, "\n"), "").value().ids == file->ids);
    for (const std::string& id : ids) {
      CHECK(core::TransactionId::Parse(id)) << id;
      CHECK(!is_plain || absl::StrContains(absl::AsciiStrToLower(text), id)) << id;
    }
    if (!is_plain || !column.empty()) continue;
    for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
      CHECK(!core::TransactionId::Parse(line) || ids.contains(std::string(line))) << line;
    }
  }
}

std::vector<std::string> IdFileSeeds() {
  std::string utf16 = "\xFE\xFF";
  for (const char c : std::string("id\r\n5f0c2a9e41d7b386-1")) utf16 += {'\0', c};
  return {"# a comment\n5f0c2a9e41d7b386-17\n\n5F0C2A9E41D7B386-18.2\n5f0c2a9e41d7b386-17\n",
          "\xEF\xBB\xBFnote,id\r\n\"a, \"\"b\"\"\n\",=\"5f0c2a9e41d7b386-1\"\r\n",
          "id;other\n5f0c2a9e41d7b386-1;5f0c2a9e41d7b386-2\n",
          "ID   STATE\n5f0c2a9e41d7b386-1   parked\n",
          "#1\t'5f0c2a9e41d7b386-1\u00a0\n",
          utf16};
}

}  // namespace escrow::fuzz
