#include "sdk-common/src/credentials.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {
namespace {

constexpr std::size_t kLargestCredentialFile = kMiB;
constexpr std::size_t kLongestAccessKey = 64;

absl::Status BadCredentials(const auto&... pieces) {
  return Failure(ErrorKind::kInvalidArgument, absl::StrCat(pieces...));
}

// `what` is such as "secret file".
absl::Status ReadCredentialFile(absl::string_view what, const std::string& path,
                                std::string& text) {
  std::ifstream file(path, std::ios::binary);
  text.resize(kLargestCredentialFile + 1);
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.eof()) {
    return BadCredentials("cannot read the ", what, " ", absl::CHexEscape(path), ": ",
                          file.good() ? "it is over 1MiB" : std::strerror(errno));
  }
  text.resize(file.gcount());
  text.shrink_to_fit();
  return absl::OkStatus();
}

absl::Status ReadPemFile(absl::string_view what, const std::string& path, absl::string_view label,
                         std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(ReadCredentialFile(what, path, pem));
  if (absl::StrContains(pem, absl::StrCat(label, "-----")) &&
      !absl::StrContains(pem, "ENCRYPTED ")) {
    return absl::OkStatus();
  }
  return BadCredentials("the ", what, " ", absl::CHexEscape(path), " holds no unencrypted PEM ",
                        absl::AsciiStrToLower(label));
}

std::string HexMac(const EVP_MD* digest, const std::string& secret, const std::string& text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> mac{};
  unsigned int size = 0;
  HMAC(digest, secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.data(), &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(mac.data()), size});
}

}  // namespace

Credentials::Credentials(const TlsOptions& tls)
    : uses_tls_(tls.enabled || !tls.ca_file.empty() || !tls.key_file.empty() ||
                !tls.server_name.empty()),
      server_name_(tls.server_name) {}

absl::StatusOr<Credentials> Credentials::Load(const ConnectionOptions& options) {
  Credentials credentials(options.tls);
  ESCROW_RETURN_IF_ERROR(credentials.LoadKey(options));
  ESCROW_RETURN_IF_ERROR(credentials.LoadTls(options.tls));
  return credentials;
}

absl::Status Credentials::LoadKey(const ConnectionOptions& options) {
  access_key_ = options.access_key;
  secret_ = options.secret;
  if (!options.secret_file.empty()) {
    if (!secret_.empty()) return BadCredentials("give a secret or a secret file, not both");
    ESCROW_RETURN_IF_ERROR(ReadCredentialFile("secret file", options.secret_file, secret_));
    absl::StripTrailingAsciiWhitespace(&secret_);
  }
  if (access_key_.empty() != secret_.empty()) {
    return BadCredentials(has_key() ? "the access key has no secret; give both"
                                    : "there is a secret, but no access key; give both");
  }
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-.", c);
  };
  if (access_key_.size() <= kLongestAccessKey && std::ranges::all_of(access_key_, is_plain)) {
    return absl::OkStatus();
  }
  return BadCredentials("an access key is a name of up to ", kLongestAccessKey,
                        " letters, digits, '_', '-' and '.'");
}

absl::Status Credentials::LoadTls(const TlsOptions& options) {
  if (options.certificate_file.empty() != options.key_file.empty()) {
    return BadCredentials("give a client certificate together with its private key");
  }
  ESCROW_RETURN_IF_ERROR(ReadPemFile("CA file", options.ca_file, "CERTIFICATE", authorities_));
  ESCROW_RETURN_IF_ERROR(
      ReadPemFile("certificate file", options.certificate_file, "CERTIFICATE", certificates_));
  return ReadPemFile("key file", options.key_file, "PRIVATE KEY", private_key_);
}

std::shared_ptr<grpc::Channel> Credentials::NewChannel(const std::string& address,
                                                       grpc::ChannelArguments arguments) const {
  if (!server_name_.empty()) arguments.SetSslTargetNameOverride(server_name_);
  // With the scheme spelled out, a host named "unix" is still a host.
  return grpc::CreateCustomChannel(
      "dns:///" + address,
      uses_tls_ ? grpc::SslCredentials({authorities_, private_key_, certificates_})
                : grpc::InsecureChannelCredentials(),
      arguments);
}

void Credentials::Sign(grpc::ClientContext& call) const {
  if (!has_key()) return;
  const std::string text = absl::StrCat(access_key_, ":", absl::ToUnixSeconds(absl::Now()));
  call.AddMetadata("authorization", absl::StrCat("Escrow-HMAC-SHA256 ", text, ":",
                                                 HexMac(EVP_sha256(), secret_, text)));
}

void Credentials::SignAsRocketMq(grpc::ClientContext& call) const {
  if (!has_key()) return;
  const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now(), absl::UTCTimeZone());
  call.AddMetadata("x-mq-date-time", time);
  call.AddMetadata("authorization", absl::StrCat("MQv2-HMAC-SHA1 Credential=", access_key_,
                                                 ", SignedHeaders=x-mq-date-time, Signature=",
                                                 HexMac(EVP_sha1(), secret_, time)));
}

}  // namespace escrow::sdk
