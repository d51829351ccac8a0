#include "broker/host/security/tls.h"

#include <glog/logging.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <ctime>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "storage/file_system.h"

namespace escrow::host {
namespace {

constexpr const char* kCertificateName = "certificate.pem";
constexpr const char* kKeyName = "key.pem";
// It is valid at any time, so a clock that was wrong when it was made does no harm.
constexpr const char* kNoExpiry = "99991231235959Z";

template <auto free>
struct Freeing {
  void operator()(auto* object) const { free(object); }
};
using Bio = std::unique_ptr<BIO, Freeing<BIO_free>>;
using Certificate = std::unique_ptr<X509, Freeing<X509_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Freeing<X509_EXTENSION_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, Freeing<EVP_PKEY_free>>;

Bio Reading(const std::string& text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string Written(absl::FunctionRef<void(BIO*)> write) {
  const Bio bio(BIO_new(BIO_s_mem()));
  write(bio.get());
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return {data, data + size};
}

// Without this, OpenSSL would ask for one on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& pem,
                                                           const std::string& file) {
  std::vector<Certificate> certificates;
  const Bio bio = Reading(pem);
  while (X509* next = PEM_read_bio_X509(bio.get(), nullptr, NoPassword, nullptr))
    certificates.emplace_back(next);
  const bool is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!is_whole)
    return absl::InvalidArgumentError(file +
                                      " holds a PEM certificate that is cut short or damaged");
  if (certificates.empty()) return absl::InvalidArgumentError(file + " holds no PEM certificate");
  return certificates;
}

absl::Status CheckValidNow(const Certificate& certificate, const std::string& file) {
  const ASN1_TIME* const start = X509_get0_notBefore(certificate.get());
  const ASN1_TIME* const end = X509_get0_notAfter(certificate.get());
  const bool is_early = X509_cmp_current_time(start) > 0;
  if (!is_early && X509_cmp_current_time(end) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      file, " holds a certificate that ", is_early ? "is not valid before " : "expired on ",
      Written([&](BIO* bio) { ASN1_TIME_print(bio, is_early ? start : end); }),
      "; replace it, or set the clock right"));
}

// OpenSSL refuses more than a mismatch, such as a key that is too short. gRPC would only say that
// it failed.
absl::Status CheckUsable(const std::vector<Certificate>& chain, const PrivateKey& key,
                         const std::string& file) {
  const std::unique_ptr<SSL_CTX, Freeing<SSL_CTX_free>> context(SSL_CTX_new(TLS_server_method()));
  bool is_usable = SSL_CTX_use_certificate(context.get(), chain.front().get()) == 1 &&
                   SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (const Certificate& issuer : std::span(chain).subspan(1)) {
    is_usable = is_usable && SSL_CTX_add1_chain_cert(context.get(), issuer.get()) == 1;
  }
  if (is_usable) return absl::OkStatus();
  const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
  return absl::InvalidArgumentError(absl::StrCat("OpenSSL refuses ", file, " (",
                                                 reason != nullptr ? reason : "no reason given",
                                                 "); have a new certificate made"));
}

std::string NamesOfThisMachine() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  const bool has_name = ::gethostname(host.data(), HOST_NAME_MAX) == 0 && host.front() != '\0';
  return absl::StrCat("DNS:localhost,IP:127.0.0.1,IP:::1", has_name ? ",DNS:" : "", host.data());
}

absl::StatusOr<TlsIdentity> MakeSelfSigned() {
  const PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate certificate(X509_new());
  X509* const x509 = certificate.get();
  X509_NAME* const name = X509_get_subject_name(x509);
  const Extension names(
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, NamesOfThisMachine().c_str()));
  const bool is_made =
      key && names && X509_set_version(x509, X509_VERSION_3) &&
      ASN1_INTEGER_set_int64(X509_get_serialNumber(x509), std::time(nullptr)) &&
      ASN1_TIME_set(X509_getm_notBefore(x509), 0) &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(x509), kNoExpiry) &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>("Escrow"), -1, -1, 0) &&
      X509_set_issuer_name(x509, name) && X509_add_ext(x509, names.get(), -1) &&
      X509_set_pubkey(x509, key.get()) && X509_sign(x509, key.get(), EVP_sha256()) > 0;
  if (!is_made) {
    return absl::InternalError("OpenSSL could not make a certificate; give one with --tls-cert");
  }
  return TlsIdentity{.certificates = Written([&](BIO* bio) { PEM_write_bio_X509(bio, x509); }),
                     .key = Written([&](BIO* bio) {
                       PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr,
                                                nullptr);
                     })};
}

// The certificate comes last, so where it is, its key is too.
absl::Status Keep(const TlsIdentity& identity, const std::string& directory) {
  storage::FileSystem& files = storage::PosixFileSystem();
  const auto make_private = [](const std::string& path, mode_t mode) {
    return ::chmod(path.c_str(), mode) == 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, path);
  };
  ESCROW_RETURN_IF_ERROR(files.CreateDirectories(directory));
  ESCROW_RETURN_IF_ERROR(make_private(directory, 0700));
  ESCROW_RETURN_IF_ERROR(storage::ReplaceFile(files, directory, kKeyName, identity.key));
  ESCROW_RETURN_IF_ERROR(make_private(absl::StrCat(directory, "/", kKeyName), 0600));
  return storage::ReplaceFile(files, directory, kCertificateName, identity.certificates);
}

}  // namespace

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr std::uint64_t kLargest = 4 * kMiB;
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (!S_ISREG(status.st_mode) || std::cmp_greater(status.st_size, kLargest)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a regular file of up to ", FormatByteSize(kLargest)));
  }
  ESCROW_ASSIGN_OR_RETURN(const auto file,
                          storage::PosixFileSystem().Open(path, storage::OpenMode::kRead));
  return file->Read(0, status.st_size);
}

absl::StatusOr<std::string> LoadAuthorities(const std::string& file) {
  ESCROW_ASSIGN_OR_RETURN(std::string pem, ReadSmallFile(file));
  ESCROW_ASSIGN_OR_RETURN(const std::vector<Certificate> authorities, ParseCertificates(pem, file));
  for (const Certificate& authority : authorities) {
    if (CheckValidNow(authority, file).ok()) return pem;
  }
  return CheckValidNow(authorities.front(), file);
}

absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& certificate_file,
                                            const std::string& key_file) {
  TlsIdentity identity;
  ESCROW_ASSIGN_OR_RETURN(identity.certificates, ReadSmallFile(certificate_file));
  ESCROW_ASSIGN_OR_RETURN(identity.key, ReadSmallFile(key_file));
  ESCROW_ASSIGN_OR_RETURN(const std::vector<Certificate> chain,
                          ParseCertificates(identity.certificates, certificate_file));
  const PrivateKey key(
      PEM_read_bio_PrivateKey(Reading(identity.key).get(), nullptr, NoPassword, nullptr));
  if (!key) return absl::InvalidArgumentError(key_file + " holds no unencrypted PEM key");
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(key_file, " is not the key of the first certificate in ", certificate_file));
  }
  for (const Certificate& certificate : chain)
    ESCROW_RETURN_IF_ERROR(CheckValidNow(certificate, certificate_file));
  ESCROW_RETURN_IF_ERROR(CheckUsable(chain, key, certificate_file));
  return identity;
}

absl::StatusOr<TlsIdentity> OwnTlsIdentity(const std::string& directory) {
  absl::StatusOr<TlsIdentity> identity = LoadTlsIdentity(
      absl::StrCat(directory, "/", kCertificateName), absl::StrCat(directory, "/", kKeyName));
  if (identity.ok()) return identity;
  if (!absl::IsNotFound(identity.status())) {
    return absl::InvalidArgumentError(absl::StrCat(identity.status().message(), "; delete ",
                                                   directory, " to have a new certificate made"));
  }
  ESCROW_ASSIGN_OR_RETURN(TlsIdentity made, MakeSelfSigned());
  // A full disk must not keep the broker from starting.
  const absl::Status kept = Keep(made, directory);
  LOG_IF(WARNING, !kept.ok()) << "The TLS certificate is for this run only: " << kept.message();
  return made;
}

std::string FingerprintOf(const std::string& pem) {
  const Certificate certificate(
      PEM_read_bio_X509(Reading(pem).get(), nullptr, NoPassword, nullptr));
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned int size = 0;
  if (certificate) X509_digest(certificate.get(), EVP_sha256(), digest.data(), &size);
  ERR_clear_error();
  return {digest.begin(), digest.begin() + size};
}

std::vector<std::int64_t> ExpiriesOf(const std::string& pem) {
  std::vector<std::int64_t> expiries;
  const absl::StatusOr<std::vector<Certificate>> certificates = ParseCertificates(pem, "");
  if (!certificates.ok()) return expiries;
  for (const Certificate& certificate : *certificates) {
    std::tm end{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &end) == 1) {
      expiries.push_back(std::int64_t{::timegm(&end)} * 1000);
    }
  }
  std::ranges::sort(expiries);
  return expiries;
}

}  // namespace escrow::host
