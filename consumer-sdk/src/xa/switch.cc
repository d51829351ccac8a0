// The C entry points: each finds its thread's resource manager, and lets no exception out.
#include <array>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "consumer-sdk/src/xa/arguments.h"
#include "consumer-sdk/src/xa/resource_manager.h"
#include "escrow/xa_switch.h"

namespace escrow::sdk {
namespace {

using OpenManagers = std::map<int, ResourceManager>;

// Neither has a destructor, as a manager may call from an atexit handler, after those have run.
thread_local std::array<char, 1024> last_xa_error{};
thread_local OpenManagers* open_managers = nullptr;

// Closes what its thread leaves open.
struct ThreadCloser {
  ~ThreadCloser() { delete std::exchange(open_managers, nullptr); }
};

ResourceManager* FindManager(int rmid) {
  if (open_managers == nullptr) return nullptr;
  const auto found = open_managers->find(rmid);
  return found == open_managers->end() ? nullptr : &found->second;
}

void AddManager(int rmid, XaSession session) {
  thread_local const ThreadCloser closer;
  if (open_managers == nullptr) open_managers = new OpenManagers();
  open_managers->try_emplace(rmid, std::move(session));
}

int Report(XaCode code, const char* detail) noexcept {
  std::snprintf(last_xa_error.data(), last_xa_error.size(), "%s", detail);
  return static_cast<int>(code);
}

// Runs `call` unless there are flags besides the `known` ones.
template <typename Work>
int Enter(long flags, long known, Work call) noexcept {
  if ((flags & TMASYNC) != 0) {
    return Report(XaCode::kAsyncRefused, "there are no asynchronous calls; leave out TMASYNC");
  }
  if ((flags & ~known) != 0) return Report(XaCode::kInvalid, "this call does not take these flags");
  try {
    const XaResult result = call();
    return Report(result.code, result.detail.c_str());
  } catch (const std::exception& exception) {
    return Report(XaCode::kUnavailable, exception.what());
  } catch (...) {
    return Report(XaCode::kUnavailable, "an exception that is not a std::exception");
  }
}

template <typename Work>
int EnterOpened(int rmid, long flags, long known, Work call) noexcept {
  return Enter(flags, known, [&]() -> XaResult {
    if (ResourceManager* manager = FindManager(rmid)) return call(*manager);
    return {XaCode::kWrongState, absl::StrCat("this thread has not opened rmid ", rmid,
                                              "; call xa_open in each thread")};
  });
}

template <typename Work>
int EnterBranch(const XID* xid, int rmid, long flags, long known, Work call) noexcept {
  return EnterOpened(rmid, flags, known, [&](ResourceManager& manager) -> XaResult {
    const absl::StatusOr<Xid> name = XidFromC(xid);
    if (!name.ok()) return XaResultOf(name.status());
    return std::invoke(call, manager.session(), *name);
  });
}

// No call waits for another branch, so TMNOWAIT asks for nothing.
XaFlags FlagsFromC(long flags) { return static_cast<XaFlags>(flags & ~TMNOWAIT); }

int XaOpen(char* info, int rmid, long flags) {
  return Enter(flags, TMNOFLAGS, [&]() -> XaResult {
    if (FindManager(rmid) != nullptr) return {};
    absl::StatusOr<XaSessionOptions> options = ParseXaInfo(info);
    if (!options.ok()) return XaResultOf(options.status());
    absl::StatusOr<XaSession> session = XaSession::Connect(*std::move(options));
    if (!session.ok()) return XaResultOf(session.status());
    AddManager(rmid, *std::move(session));
    return {};
  });
}

int XaClose(char* /*info*/, int rmid, long flags) {
  return Enter(flags, TMNOFLAGS, [&]() -> XaResult {
    ResourceManager* manager = FindManager(rmid);
    if (manager == nullptr) return {};
    if (manager->session().active_branch()) {
      return {XaCode::kWrongState, "this thread has an active branch; call xa_end first"};
    }
    open_managers->erase(rmid);
    return {};
  });
}

int XaStart(XID* xid, int rmid, long flags) {
  return EnterBranch(
      xid, rmid, flags, TMJOIN | TMRESUME | TMNOWAIT,
      [&](XaSession& session, const Xid& name) { return session.Start(name, FlagsFromC(flags)); });
}

int XaEnd(XID* xid, int rmid, long flags) {
  return EnterBranch(
      xid, rmid, flags, TMSUCCESS | TMSUSPEND | TMFAIL,
      [&](XaSession& session, const Xid& name) { return session.End(name, FlagsFromC(flags)); });
}

int XaRollback(XID* xid, int rmid, long flags) {
  return EnterBranch(xid, rmid, flags, TMNOFLAGS, &XaSession::Rollback);
}

int XaPrepare(XID* xid, int rmid, long flags) {
  return EnterBranch(xid, rmid, flags, TMNOFLAGS, &XaSession::Prepare);
}

int XaCommit(XID* xid, int rmid, long flags) {
  return EnterBranch(
      xid, rmid, flags, TMONEPHASE | TMNOWAIT,
      [&](XaSession& session, const Xid& name) { return session.Commit(name, FlagsFromC(flags)); });
}

int XaRecover(XID* xids, long count, int rmid, long flags) {
  int filled = 0;
  const int code =
      EnterOpened(rmid, flags, TMSTARTRSCAN | TMENDRSCAN, [&](ResourceManager& manager) {
        if (count < 0 || (xids == nullptr && count > 0)) {
          return XaResult{XaCode::kInvalid, "the array of XIDs is null, or its count is negative"};
        }
        return manager.Scan({xids, static_cast<std::size_t>(count)}, flags, filled);
      });
  return code == XA_OK ? filled : code;
}

int XaForget(XID* xid, int rmid, long flags) {
  return EnterBranch(xid, rmid, flags, TMNOFLAGS, &XaSession::Forget);
}

int XaComplete(int* /*handle*/, int* /*result*/, int /*rmid*/, long /*flags*/) {
  return Report(XaCode::kWrongState, "there are no asynchronous calls, so none is outstanding");
}

}  // namespace
}  // namespace escrow::sdk

// NOLINTBEGIN(readability-identifier-naming): C's habits.

xa_switch_t escrow_xa_switch = {.name = "Escrow",
                                .flags = TMNOMIGRATE,
                                .version = 0,
                                .xa_open_entry = escrow::sdk::XaOpen,
                                .xa_close_entry = escrow::sdk::XaClose,
                                .xa_start_entry = escrow::sdk::XaStart,
                                .xa_end_entry = escrow::sdk::XaEnd,
                                .xa_rollback_entry = escrow::sdk::XaRollback,
                                .xa_prepare_entry = escrow::sdk::XaPrepare,
                                .xa_commit_entry = escrow::sdk::XaCommit,
                                .xa_recover_entry = escrow::sdk::XaRecover,
                                .xa_forget_entry = escrow::sdk::XaForget,
                                .xa_complete_entry = escrow::sdk::XaComplete};

int escrow_xa_send(int rmid, const escrow_xa_message* message) {
  return escrow::sdk::EnterOpened(rmid, TMNOFLAGS, TMNOFLAGS,
                                  [&](auto& manager) { return manager.Send(message); });
}

int escrow_xa_receive(int rmid, const char* topic, long wait_ms,
                      const escrow_xa_message** message) {
  if (message == nullptr) {
    return escrow::sdk::Report(escrow::XaCode::kInvalid, "the place for the message is null");
  }
  *message = nullptr;
  return escrow::sdk::EnterOpened(rmid, TMNOFLAGS, TMNOFLAGS, [&](auto& manager) {
    return manager.Receive(topic, wait_ms, *message);
  });
}

const char* escrow_xa_last_error() { return escrow::sdk::last_xa_error.data(); }

// NOLINTEND(readability-identifier-naming)
