// The guard as plain SQL, driven by RocketMQ's official Node client.
#include "tests/guard/fixture.h"

namespace escrow::testing {
namespace {

using RecipeTest = ::testing::TestWithParam<Dialect>;

TEST_P(RecipeTest, TheRowExistsExactlyWhenTheMessageIsDelivered) {
  const TestDatabase database(GetParam());
  database.Query("CREATE TABLE orders (id VARCHAR(100) PRIMARY KEY)");
  const ProcessResult result = RunProcess(
      {"node", SourcePath("tests/rocketmq/run.js"), BinaryPath(""),
       SourcePath("tests/rocketmq/recipe.js"), "TheRowExistsExactlyWhenTheMessageIsDelivered"},
      {.environment = {{"SQL_SESSION", BinaryPath("sql-session")},
                       {"DATABASE_URL", database.url()}}});
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(database.Query("SELECT id FROM orders ORDER BY id"),
              ElementsAre("slow COMMIT", "undisturbed"));
}

ESCROW_TEST_ON_EACH_DATABASE(RecipeTest);

}  // namespace
}  // namespace escrow::testing
