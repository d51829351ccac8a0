#include "tools/escrowctl/console/site.h"

#include <openssl/rand.h>

#include <array>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/secrets.h"
#include "nlohmann/json.hpp"
#include "tools/escrowctl/console/page_files.h"

namespace escrow::ctl {
namespace {

constexpr std::chrono::minutes kTicketLife(10);
constexpr std::string_view kApiPrefix = "/api/";

std::string NewSecret() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) std::abort();
  return absl::BytesToHexString(std::string(bytes.begin(), bytes.end()));
}

bool Presents(const std::string& authorization, const std::string& secret) {
  return ConstantTimeEquals(authorization, "Bearer " + secret);
}

const char* MediaType(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/html; charset=utf-8";
}

HttpReply NoSuchPage() { return HttpFailure(404, "NOT_FOUND", "The console has no such page."); }

HttpReply ServeFile(std::string_view path) {
  const auto file = PageFiles().find(path == "/" ? "index.html" : path.substr(1));
  if (file == PageFiles().end()) return NoSuchPage();
  return {.type = MediaType(file->first), .body = std::string(file->second)};
}

}  // namespace

HttpReply HttpFailure(int status, std::string_view code, std::string_view message) {
  const nlohmann::json failure = {{"code", code}, {"message", message}};
  return {.status = status,
          .body = failure.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

std::map<std::string, std::string> ProtectiveHeaders() {
  return {
      {"Content-Security-Policy",
       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
       "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
       "require-trusted-types-for 'script'; trusted-types 'none'"},
      {"Cache-Control", "no-store"},
      {"Cross-Origin-Opener-Policy", "same-origin"},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"Referrer-Policy", "no-referrer"},
      {"X-Content-Type-Options", "nosniff"},
      {"X-Frame-Options", "DENY"},
  };
}

Site::Site(int port, Api api) : port_(port), api_(std::move(api)), token_(NewSecret()) {}

std::string Site::NewLink() {
  const std::lock_guard lock(ticket_mutex_);
  ticket_ = NewSecret();
  ticket_expiry_ = std::chrono::steady_clock::now() + kTicketLife;
  return absl::StrCat("http://127.0.0.1:", port_, "/#ticket=", ticket_);
}

HttpReply Site::Answer(const HttpRequest& request) {
  // Another site can point its own name at 127.0.0.1, but its requests still carry that name.
  const std::string host = request.header("host");
  if (!IsOwnHost(host)) {
    return HttpFailure(403, "FOREIGN",
                       absl::StrCat("Open the console as 127.0.0.1:", port_,
                                    ". A tunnel must have the same port at both ends."));
  }
  if (request.method == "GET") return ServeFile(request.path);

  if (request.header("origin") != "http://" + host) {
    return HttpFailure(403, "FOREIGN", "Only the console's own page may call it.");
  }
  if (request.path == "/session") return Redeem(request.header("authorization"));
  if (!Presents(request.header("authorization"), token_)) {
    return HttpFailure(401, "SIGNED_OUT", "This browser has not been let in.");
  }
  if (!request.path.starts_with(kApiPrefix)) return NoSuchPage();
  return api_(request.path.substr(kApiPrefix.size()), request.body);
}

bool Site::IsOwnHost(const std::string& host) const {
  const std::string port = port_ == 80 ? "" : absl::StrCat(":", port_);
  return host == "127.0.0.1" + port || host == "localhost" + port;
}

HttpReply Site::Redeem(const std::string& authorization) {
  const std::lock_guard lock(ticket_mutex_);
  if (std::chrono::steady_clock::now() >= ticket_expiry_ || !Presents(authorization, ticket_)) {
    return HttpFailure(401, "SIGNED_OUT", "This link has been used, or has expired.");
  }
  ticket_expiry_ = {};
  return {.body = nlohmann::json({{"token", token_}}).dump()};
}

}  // namespace escrow::ctl
