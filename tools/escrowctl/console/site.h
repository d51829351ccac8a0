// What the console answers, and to whom.
//
// The link that it prints carries a ticket, which the page trades once for the token. So what a
// browser's history or a terminal's log keeps is spent, and the token is never part of a URL. Nor
// is it a cookie, which a browser would also hand to every other port of localhost.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "tools/escrowctl/console/http_server.h"

namespace escrow::ctl {

// The page tells failures apart by `code`, and shows `message`.
HttpReply HttpFailure(int status, std::string_view code, std::string_view message);

// For every reply: no framing, no referrer, no cache, and nothing but the page's own files.
std::map<std::string, std::string> ProtectiveHeaders();

// Safe to use from several threads.
class Site {
 public:
  // Answers POST /api/NAME, once the caller has been let in.
  using Api = std::function<HttpReply(const std::string& name, const std::string& json)>;

  Site(int port, Api api);

  // Gives a link that lets one browser in, within ten minutes. It voids the one before.
  std::string NewLink();

  HttpReply Answer(const HttpRequest& request);

 private:
  bool IsOwnHost(const std::string& host) const;
  HttpReply Redeem(const std::string& authorization);

  const int port_;
  const Api api_;
  const std::string token_;

  std::mutex ticket_mutex_;
  std::string ticket_;
  std::chrono::steady_clock::time_point ticket_expiry_;
};

}  // namespace escrow::ctl
