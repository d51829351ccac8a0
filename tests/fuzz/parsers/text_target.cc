// UTF-8 is what Protobuf takes for it, and text that is made safe or short is so.
#include <glog/logging.h>
#include <google/protobuf/stubs/common.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/utf8.h"
#include "tests/fuzz/parsers/targets.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::fuzz {
namespace {

bool ProtobufTakes(const std::string& text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(text);
}

}  // namespace

void FuzzText(absl::string_view input) {
  const std::string text(input);
  CHECK_EQ(IsUtf8(text), ProtobufTakes(text));

  const std::string line = ctl::Printable(text);
  CHECK(ProtobufTakes(line) && std::ranges::none_of(line, absl::ascii_iscntrl));
  CHECK_EQ(ctl::Printable(line), line);

  const std::size_t half = text.size() / 2;
  const std::string cut = TruncateUtf8(text, half);
  CHECK(ProtobufTakes(cut) && cut.size() <= half);
  if (!IsUtf8(text)) return;
  CHECK(text.starts_with(cut) && half - cut.size() < 4);
  const std::string shortened = ctl::Shortened(text, 5);
  CHECK(ProtobufTakes(shortened) && ctl::CountCharacters(shortened) <= 5 + 3);
}

std::vector<std::string> TextSeeds() {
  return {"plain", "caf\u00e9 \u20ac \U0010ffff", "\x1b[2J\n\u2028", "\xed\xa0\x80",
          "\xc0\xaf\xf4\x90\x80\x80"};
}

}  // namespace escrow::fuzz
