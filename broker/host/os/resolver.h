// Host names, as the system resolves them.
#pragma once

#include <netdb.h>

#include <memory>
#include <string>

namespace escrow::host {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

// Gives getaddrinfo()'s error.
int Resolve(const std::string& host, Addresses& addresses);

// Whether other machines could reach HOST:PORT. False for what cannot be bound anyway.
bool IsBeyondLoopback(const std::string& address);

}  // namespace escrow::host
