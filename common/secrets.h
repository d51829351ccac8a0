// For programs that link OpenSSL.
#pragma once

#include <openssl/crypto.h>

#include <string>

namespace escrow {

// Takes as long wherever they differ.
inline bool ConstantTimeEquals(const std::string& given, const std::string& secret) {
  return given.size() == secret.size() &&
         CRYPTO_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

}  // namespace escrow
