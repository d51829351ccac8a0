// One database connection for a test in another language: sql-session URL LOCK_WAIT_SECONDS
//
// Each line of input is a statement and its parameters, with tabs between them. Each line of output
// is "ok" and the first value if there is one, or "error" and the cause.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "escrow/database_url.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto db = escrow::OpenDatabase(argv[1]).value();
  if (!db->SetLockTimeout(std::chrono::seconds(std::stoi(argv[2]))).ok()) return 1;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    const auto result = db->Execute(fields[0], {fields.begin() + 1, fields.end()});
    if (!result.ok()) {
      std::cout << "error " << result.status();
    } else {
      std::cout << "ok " << (result->rows.empty() ? "" : result->rows[0][0].value_or(""));
    }
    std::cout << '\n' << std::flush;
  }
}
