// Uses the optional components: a database by URL, and the test kit.
#include <iostream>

#include "escrow/database_url.h"
#include "escrow/testing.h"

int main() {
  std::cout << "database: " << escrow::OpenDatabase("sqlite::memory:").status() << '\n';
  const escrow::testing::InProcessBroker broker;
  broker.NewProducer({.group = "shop"}).Send({.topic = "orders", .body = "kettle"}).value();
  std::cout << "test kit: " << broker.Messages("orders").size() << '\n';
}
