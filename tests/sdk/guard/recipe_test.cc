// The guard as plain SQL, driven by RocketMQ's official Node client.
#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

using RecipeTest = ::testing::TestWithParam<Dialect>;

ProcessResult RunRecipeFlow(const TestDatabase& database, const std::string& flow) {
  return RunProcess({"node", SourcePath("tests/broker/rocketmq/run.js"), BinaryPath(""),
                     SourcePath("tests/broker/rocketmq/recipe.js"), flow},
                    {.environment = {{"SQL_SESSION", BinaryPath("sql-session")},
                                     {"DATABASE_URL", database.url()}}});
}

TEST_P(RecipeTest, TheRowExistsExactlyWhenTheMessageIsDelivered) {
  const TestDatabase database(GetParam());
  database.Query("CREATE TABLE orders (id VARCHAR(100) PRIMARY KEY)");
  const ProcessResult result =
      RunRecipeFlow(database, "TheRowExistsExactlyWhenTheMessageIsDelivered");
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(database.Query("SELECT id FROM orders ORDER BY id"),
              ElementsAre("slow COMMIT", "undisturbed"));
}

TEST_P(RecipeTest, AnUpgradedTableIsPrunedWithoutAWrongAnswer) {
  const TestDatabase database(GetParam());
  const ProcessResult result =
      RunRecipeFlow(database, "AnUpgradedTableIsPrunedWithoutAWrongAnswer");
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(database.Query("SELECT message_id FROM sent_messages ORDER BY message_id"),
              ElementsAre("barred", "recent"));
}

ESCROW_TEST_ON_EACH_DATABASE(RecipeTest);

}  // namespace
}  // namespace escrow::testing
