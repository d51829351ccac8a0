#include "tools/escrowctl/client/operator_name.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "common/request_limits.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {

std::string OperatorName() {
  std::string user = "uid " + std::to_string(::getuid());
  if (const passwd* account = ::getpwuid(::getuid())) user = account->pw_name;
  if (const char* before_sudo = std::getenv("SUDO_USER")) user = before_sudo;
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  return TruncateUtf8(Printable(user + "@" + host.data()), request_limits::kClientName);
}

}  // namespace escrow::ctl
