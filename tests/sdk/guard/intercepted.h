#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "escrow/database.h"

namespace escrow::testing {

// A real connection with the test's code around its COMMIT, and before its other statements.
class Intercepted final : public Database {
 public:
  using Rewrite = std::function<std::string(const std::string& sql)>;

  // Either function may be empty.
  Intercepted(Database& real, std::function<absl::Status()> commit, Rewrite rewrite = {})
      : real_(real), commit_(std::move(commit)), rewrite_(std::move(rewrite)) {}

  absl::Status Commit() override { return commit_ ? commit_() : real_.Commit(); }

  Dialect dialect() const override { return real_.dialect(); }
  absl::Status Begin(Isolation isolation) override { return real_.Begin(isolation); }
  absl::Status Rollback() override { return real_.Rollback(); }
  bool InTransaction() override { return real_.InTransaction(); }
  absl::Status SetLockTimeout(std::chrono::milliseconds timeout) override {
    return real_.SetLockTimeout(timeout);
  }

 private:
  absl::StatusOr<SqlResult> Run(const std::string& sql,
                                const std::vector<std::string>& parameters) override {
    return real_.Execute(rewrite_ ? rewrite_(sql) : sql, parameters);
  }

  Database& real_;
  std::function<absl::Status()> commit_;
  Rewrite rewrite_;
};

}  // namespace escrow::testing
