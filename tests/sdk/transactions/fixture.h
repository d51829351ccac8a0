#pragma once

#include <csignal>
#include <string>
#include <utility>

#include "escrow/transacted_session.h"
#include "tests/sdk/fixture.h"

namespace escrow::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Work comes from the topic "in", and results go to "orders".
class WholeTest : public SdkTest {
 protected:
  SessionOptions Instance(std::string id = "") const {
    return {.brokers = {proxy.address()}, .group = "billing", .transactional_id = std::move(id)};
  }
  void Feed(const std::string& body, const std::string& type = "placed") {
    const Message input = {.topic = "in", .body = body, .event = Event{"/shop", body, type}};
    ASSERT_THAT(producer.Send(input), Succeeds());
  }
  void KillWorkerOnceItHangs(const std::string& role) const {
    const Process worker({BinaryPath("transactions-worker"), role, broker.address()});
    ASSERT_TRUE(worker.WaitForOutput("hanging")) << worker.err();
    worker.Signal(SIGKILL);
    EXPECT_EQ(worker.Wait(), 128 + SIGKILL);
  }

  Producer producer = NewProducer();
};

}  // namespace escrow::testing
