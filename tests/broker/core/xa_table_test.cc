// Every XA call in every state of a branch: its code, the state after it, and what consumers see.
#include <array>

#include "absl/strings/str_split.h"
#include "tests/broker/core/xa_fixture.h"

namespace escrow::testing {
namespace {

constexpr std::array kColumns = {"none",   "active", "suspended", "idle",  "prepared",
                                 "failed", "late",   "heurcom",   "heurrb"};

struct Row {
  const char* verb;
  std::uint32_t flags;
  // Whether it comes from a session other than the one that started the branch.
  bool from_another;
  // For each of kColumns, the code, and the new state if there is one.
  const char* cells;
};

// clang-format off
constexpr std::array kTable = std::to_array<Row>({
//                                 none       active       suspended    idle         prepared      failed      late         heurcom    heurrb
  {"START",    0,           false, "OK>active DUPID        DUPID        DUPID        DUPID         DUPID       DUPID        DUPID      DUPID"},
  {"START",    kTmJoin,     false, "NOTA      PROTO        PROTO        OK>active    PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"START",    kTmJoin,     true,  "NOTA      OK           OK>active    OK>active    PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"START",    kTmResume,   false, "NOTA      PROTO        OK>active    PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"START",    kTmResume,   true,  "NOTA      PROTO        PROTO        PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"END",      kTmSuccess,  false, "NOTA      OK>idle      OK>idle      PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"END",      kTmSuccess,  true,  "NOTA      PROTO        PROTO        PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"END",      kTmSuspend,  false, "NOTA      OK>suspended PROTO        PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"END",      kTmFail,     false, "NOTA      OK>failed    OK>failed    PROTO        PROTO         RB          TIMEOUT      PROTO      PROTO"},
  {"PREPARE",  0,           true,  "NOTA      PROTO        PROTO        OK>prepared  PROTO         RB>undone   TIMEOUT>undone PROTO    PROTO"},
  {"COMMIT",   kTmOnePhase, true,  "NOTA      PROTO        PROTO        OK>done      PROTO         RB>undone   TIMEOUT>undone HEURCOM  HEURRB"},
  {"COMMIT",   0,           true,  "NOTA      PROTO        PROTO        PROTO        OK>done       PROTO       PROTO        HEURCOM    HEURRB"},
  {"ROLLBACK", 0,           true,  "NOTA      PROTO        PROTO        OK>undone    OK>undone     OK>undone   OK>undone    HEURCOM    HEURRB"},
  {"FORGET",   0,           true,  "NOTA      PROTO        PROTO        PROTO        PROTO         PROTO       PROTO        OK>done    OK>undone"},
  {"RECOVER",  0,           true,  "OK        OK           OK           OK           OK            OK          OK           OK         OK"},
});
// clang-format on

int CodeNamed(const std::string& name) {
  return std::map<std::string, int>{{"OK", kXaOk},           {"DUPID", kXaErDupId},
                                    {"NOTA", kXaErNota},     {"PROTO", kXaErProto},
                                    {"RB", kXaRbRollback},   {"TIMEOUT", kXaRbTimeout},
                                    {"HEURCOM", kXaHeurCom}, {"HEURRB", kXaHeurRb}}
      .at(name);
}

struct Signs {
  v1::BranchState state;
  std::string effects;
  bool is_recovered = false;
};

Signs SignsOf(const std::string& state) {
  return std::map<std::string, Signs>{
      {"none", {v1::BRANCH_STATE_UNSPECIFIED, ""}},
      {"active", {v1::BRANCH_STATE_ACTIVE, "undecided"}},
      {"suspended", {v1::BRANCH_STATE_SUSPENDED, "undecided"}},
      {"idle", {v1::BRANCH_STATE_IDLE, "undecided"}},
      {"prepared", {v1::BRANCH_STATE_PREPARED, "undecided", true}},
      {"failed", {v1::BRANCH_STATE_ROLLBACK_ONLY, "rolled back"}},
      {"late", {v1::BRANCH_STATE_ROLLBACK_ONLY, "rolled back"}},
      {"heurcom", {v1::BRANCH_STATE_HEURISTIC_COMMIT, "committed", true}},
      {"heurrb", {v1::BRANCH_STATE_HEURISTIC_ROLLBACK, "rolled back", true}},
      {"done", {v1::BRANCH_STATE_UNSPECIFIED, "committed"}},
      {"undone", {v1::BRANCH_STATE_UNSPECIFIED, "rolled back"}}}
      .at(state);
}

// One for each cell.
class Cell : public XaTest {
 public:
  Cell() { SetUp(); }

  void Check(const Row& row, const std::string& before, const std::string& cell, bool restart) {
    Reach(before);
    if (restart) Restart();
    Producer another = Register("other");
    const std::pair<std::string, std::string> code_and_state = absl::StrSplit(cell, '>');
    const auto& [code, changed] = code_and_state;
    EXPECT_EQ(Xa(row.from_another ? another : manager, row.verb, row.flags), CodeNamed(code));

    if (restart) Restart();
    const Signs signs = SignsOf(changed.empty() ? before : changed);
    EXPECT_EQ(Branch(kName).state(), signs.state);
    EXPECT_THAT(Recover(), SizeIs(signs.is_recovered ? 1 : 0));
    if (before != "none") {
      EXPECT_EQ(Effects(), signs.effects);
    }
  }

 private:
  static constexpr const char* kName = "7:6731:71";

  void TestBody() override {}

  void Reach(const std::string& state) {
    if (state == "prepared" || state == "heurcom" || state == "heurrb") {
      PrepareWithWork();
    } else if (state != "none") {
      StartWithWork();
    }
    if (state == "suspended") Xa("END", kTmSuspend);
    if (state == "idle") Xa("END", kTmSuccess);
    if (state == "failed") Xa("END", kTmFail);
    if (state == "late") Advance(1min);
    if (state == "heurcom") Force(kName, "COMMIT");
    if (state == "heurrb") Force(kName, "ROLLBACK");
    ASSERT_EQ(Branch(kName).state(), SignsOf(state).state);
  }
};

void CheckTable(bool restart) {
  for (const Row& row : kTable) {
    const std::vector<std::string> cells = absl::StrSplit(row.cells, ' ', absl::SkipEmpty());
    ASSERT_THAT(cells, SizeIs(kColumns.size()));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      SCOPED_TRACE(absl::Substitute("$0 with flags $1$2, when $3", row.verb, absl::Hex(row.flags),
                                    row.from_another ? " from another session" : "", kColumns[i]));
      Cell().Check(row, kColumns[i], cells[i], restart);
    }
  }
}

TEST(XaTable, EveryCallInEveryState) { CheckTable(/*restart=*/false); }

TEST(XaTable, EveryCallInEveryStateBetweenPowerCuts) { CheckTable(/*restart=*/true); }

}  // namespace
}  // namespace escrow::testing
