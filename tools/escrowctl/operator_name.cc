#include "tools/escrowctl/operator_name.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "tools/escrowctl/text.h"

namespace escrow::ctl {

std::string OperatorName() {
  std::string user = "uid " + std::to_string(::getuid());
  if (const passwd* account = ::getpwuid(::getuid())) user = account->pw_name;
  if (const char* before_sudo = std::getenv("SUDO_USER")) user = before_sudo;
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  std::string name = Printable(user + "@" + host.data());
  constexpr std::size_t kLongestName = 128;
  while (name.size() > kLongestName || !IsUtf8(name)) name.pop_back();
  return name;
}

}  // namespace escrow::ctl
