// Stands in the tarball's bin/ under the name of each program, and runs that program with the
// tarball's own dynamic loader and libraries. It is linked statically, so it needs neither a C
// library nor a shell of the host.

#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

// The bundled OpenSSL knows only Debian's place.
constexpr std::array kHostAuthorities = {
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, Alpine
    "/etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon Linux
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem",
};

std::string FindAuthorities(const std::string& prefix) {
  if (const char* chosen = std::getenv("SSL_CERT_FILE")) return chosen;
  for (const char* file : kHostAuthorities) {
    if (::access(file, F_OK) == 0) return file;
  }
  return prefix + "/share/escrow/ca-certificates.crt";
}

void SetDefault(const char* variable, const std::string& value) {
  ::setenv(variable, value.c_str(), /*replace=*/0);
}

std::string Parent(const std::string& path) { return path.substr(0, path.rfind('/')); }

int Fail(const std::string& path, const char* cause) {
  std::fprintf(stderr, "cannot run %s: %s\n", path.c_str(), cause);
  return 127;
}

}  // namespace

int main(int argc, char** argv) {
  // Unlike /proc/self/exe, this is there without /proc.
  const char* const started = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(started, resolved.data()) == nullptr) return Fail(started, std::strerror(errno));
  const std::string self = resolved.data();
  const std::string name = self.substr(self.rfind('/') + 1);
  const std::string prefix = Parent(Parent(self));
  if (prefix.find_first_of(":;$") != std::string::npos)
    return Fail(self, "the dynamic loader cannot use a folder with ':', ';' or '$' in its path");

  const std::string libraries = prefix + "/lib/escrow";
  const std::string authorities = FindAuthorities(prefix);
  SetDefault("SSL_CERT_FILE", authorities);
  SetDefault("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", authorities);
  SetDefault("MARIADB_PLUGIN_DIR", libraries + "/mariadb");

  // Each program has a copy of the loader under its own name, which is the one that `ps` shows.
  const std::string loader = libraries + "/loader/" + name;
  const std::string program = prefix + "/libexec/escrow/" + name;
  std::vector<const char*> command = {loader.c_str(),    "--inhibit-cache", "--library-path",
                                      libraries.c_str(), "--argv0",         self.c_str(),
                                      program.c_str()};
  for (int i = 1; i < argc; ++i) command.push_back(argv[i]);
  command.push_back(nullptr);
  ::execv(loader.c_str(), const_cast<char* const*>(command.data()));
  return Fail(loader, errno == ENOENT ? "it is missing; unpack the whole tarball, and link to its "
                                        "programs rather than copy them"
                                      : std::strerror(errno));
}
