#include <map>

#include "tests/sdk/transactions/fixture.h"

namespace escrow::testing {
namespace {

using ProgramsTest = WholeTest;

TEST_F(ProgramsTest, EachExampleShowsItsResult) {
  const std::map<std::string, std::string> outputs = {
      {"many", "many.orders: order 7\nmany.stock: one teapot less\n"},
      {"session", "session.invoices: right bill for order 7\n"},
      {"exactly-once", "its own id\nonce.invoices: bill for order 7\n"},
      {"pipeline", "events.packed: order 7, priced, packed\nIt began at /shop\n"},
      {"order", "another key\norder.accounts: opened\norder.accounts: closed\n"},
      {"tcc", "freed\nheld\ntcc.flights: seat 12A\nsold\n"}};
  for (const auto& [name, output] : outputs) {
    const ProcessResult result = RunProcess({BinaryPath("transactions"), name, broker.address()});
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_THAT(result.out, ::testing::EndsWith(output));
  }
}

TEST_F(ProgramsTest, TheBenchmarkCountsWhatTheTopicGained) {
  const ProcessResult result =
      RunProcess({BinaryPath("escrow-bench"), "batch", "--broker", broker.address(), "--topic",
                  "orders", "--in-flight", "2", "--duration", "50ms", "--json"});
  ASSERT_EQ(result.exit_code, 0) << result;
  std::size_t counted = 0;
  for (const std::string phase : {"alone", "beside_open", "plain", "transacted"}) {
    const std::string key = "\"" + phase + ".messages\": ";
    ASSERT_THAT(result.out, HasSubstr(key));
    counted += std::stoul(result.out.substr(result.out.find(key) + key.size()));
  }
  EXPECT_EQ(Bodies().size(), counted);
  EXPECT_THAT(result.out, HasSubstr("\"ratio\": "));
  EXPECT_EQ(Undecided(), 0);
}

}  // namespace
}  // namespace escrow::testing
