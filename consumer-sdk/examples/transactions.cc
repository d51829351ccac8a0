// One short example for each section of docs/transactions.md. `value()` throws on an error.
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "escrow/database_url.h"
#include "escrow/pipeline.h"
#include "escrow/tcc.h"
#include "escrow/tcc_participant.h"

namespace example {
namespace {

using Brokers = std::vector<std::string>;

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

escrow::Producer NewProducer(const Brokers& brokers) {
  return escrow::Producer::Connect({.brokers = brokers, .group = "example"}).value();
}

// Prints, acknowledges and gives what has arrived.
escrow::Pulled Show(const Brokers& brokers, const std::string& topic) {
  auto reader = escrow::Consumer::Connect({.brokers = brokers, .group = "example-reader"}).value();
  escrow::Pulled pulled = reader.Pull(topic).value();
  for (const escrow::Delivery& delivery : pulled.deliveries) {
    std::cout << topic << ": " << delivery.body() << '\n';
    Must(reader.Ack(delivery.receipt()));
  }
  return pulled;
}

void Many(const Brokers& brokers) {
  escrow::Producer producer = NewProducer(brokers);
  escrow::StagedTransaction order = producer.Begin();
  Must(order.Send({.topic = "many.orders", .body = "order 7"}));
  Must(order.Send({.topic = "many.stock", .body = "one teapot less"}));
  Must(order.Commit().status());
  Show(brokers, "many.orders");
  Show(brokers, "many.stock");
}

void Session(const Brokers& brokers) {
  auto session =
      escrow::TransactedSession::Connect({.brokers = brokers, .group = "example"}).value();
  Must(session.Send({.topic = "session.orders", .body = "order 7"}));
  Must(session.Commit().status());
  for (const std::string draft : {"wrong", "right"}) {
    const escrow::Delivery order = session.Receive("session.orders").value().deliveries.at(0);
    Must(session.Send({.topic = "session.invoices", .body = draft + " bill for " + order.body()}));
    Must(draft == "right" ? session.Commit().status() : session.Rollback());
  }
  Show(brokers, "session.invoices");
}

void ExactlyOnce(const Brokers& brokers) {
  Must(NewProducer(brokers).Send({.topic = "once.orders", .body = "order 7"}).status());
  const escrow::ProcessorOptions options = {
      .session = {.brokers = brokers, .group = "example", .transactional_id = "biller-1"},
      .input = "once.orders"};
  const auto bill = [](const escrow::Delivery& order) {
    return std::vector<escrow::Message>{
        {.topic = "once.invoices", .body = "bill for " + order.body()}};
  };
  escrow::Processor old = escrow::Processor::Connect(options, bill).value();
  escrow::Processor successor = escrow::Processor::Connect(options, bill).value();
  std::cout << "The old instance hears: " << old.Run().message() << '\n';
  Must(successor.RunBatch().status());
  Show(brokers, "once.invoices");
}

void Pipeline(const Brokers& brokers) {
  const escrow::Event placed = escrow::Event::Now("/shop", "placed");
  Must(NewProducer(brokers)
           .Send({.topic = "events.placed", .body = "order 7", .event = placed})
           .status());
  const auto run_stage = [&](const std::string& from, const std::string& to) {
    const escrow::StageOptions options = {
        .processor = {.session = {.brokers = brokers, .group = "example-" + to},
                      .input = "events." + from},
        .event_types = {from},
        .output = "events." + to};
    const auto handler = [&](const escrow::Delivery& input) {
      return escrow::StageOutput{.type = to, .body = input.body() + ", " + to};
    };
    Must(escrow::ConnectStage(options, handler).value().RunBatch().status());
  };
  run_stage("placed", "priced");
  run_stage("priced", "packed");
  const escrow::Pulled packed = Show(brokers, "events.packed");
  std::cout << "It began at " << escrow::RootOf(packed.deliveries.at(0).message()).source << '\n';
}

void OrderUnderDoubt(const Brokers& brokers) {
  escrow::Producer producer = NewProducer(brokers);
  escrow::StagedTransaction opening = producer.Begin();
  Must(opening.Send({.topic = "order.accounts", .body = "opened", .ordering_key = "7"}));
  escrow::Prepared in_doubt = opening.Prepare().value();
  Must(producer.Send({.topic = "order.accounts", .body = "closed", .ordering_key = "7"}).status());
  Must(producer.Send({.topic = "order.accounts", .body = "another key", .ordering_key = "8"})
           .status());
  Show(brokers, "order.accounts");
  Must(in_doubt.Commit().status());
  Show(brokers, "order.accounts");
  Show(brokers, "order.accounts");
}

void TryConfirmCancel(const Brokers& brokers) {
  const auto db = escrow::OpenDatabase("sqlite::memory:").value();
  const escrow::Inbox inbox({.group = "example-reader"});
  Must(inbox.CreateTable(*db));
  const escrow::TccParticipant airline(inbox);
  // A real participant runs SQL in each step.
  const auto step = [](const char* text) {
    return [text] {
      std::cout << text << '\n';
      return absl::OkStatus();
    };
  };
  escrow::Producer producer = NewProducer(brokers);
  for (const bool confirm : {false, true}) {
    escrow::Tcc trip(producer);
    Must(trip.Try({.topic = "tcc.flights", .body = "seat 12A"}, [&](const std::string& branch) {
      return airline.Try(*db, branch, step("held")).status;
    }));
    Must((confirm ? trip.Confirm() : trip.Cancel()).status());
    const escrow::Pulled endings = Show(brokers, "tcc.flights");
    Must(airline
             .Finish(*db, endings.deliveries.at(0),
                     {.confirm = step("sold"), .cancel = step("freed")})
             .status);
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const example::Brokers&)> examples = {
      {"many", example::Many},
      {"session", example::Session},
      {"exactly-once", example::ExactlyOnce},
      {"pipeline", example::Pipeline},
      {"order", example::OrderUnderDoubt},
      {"tcc", example::TryConfirmCancel}};
  if (argc != 3 || !examples.contains(argv[1])) {
    std::cerr << "Usage: transactions many|session|exactly-once|pipeline|order|tcc HOST:PORT\n";
    return 2;
  }
  try {
    examples.at(argv[1])({argv[2]});
  } catch (const std::exception& error) {
    std::cerr << "transactions: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
