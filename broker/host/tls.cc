#include "broker/host/tls.h"

#include <glog/logging.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <ctime>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "storage/file_system.h"

namespace escrow::host {
namespace {

constexpr const char* kCertificateName = "certificate.pem";
constexpr const char* kKeyName = "key.pem";
constexpr int kValidDays = 20 * 365;

template <auto free>
struct Freeing {
  void operator()(auto* object) const { free(object); }
};
using Bio = std::unique_ptr<BIO, Freeing<BIO_free>>;
using Certificate = std::unique_ptr<X509, Freeing<X509_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Freeing<X509_EXTENSION_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, Freeing<EVP_PKEY_free>>;

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  ESCROW_ASSIGN_OR_RETURN(const auto file,
                          storage::PosixFileSystem().Open(path, storage::OpenMode::kRead));
  return file->Read(0, kMiB);
}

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
      X509_time_adj_ex(X509_getm_notBefore(x509), -1, 0, nullptr) &&
      X509_time_adj_ex(X509_getm_notAfter(x509), kValidDays, 0, nullptr) &&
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

absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& certificate_file,
                                            const std::string& key_file) {
  TlsIdentity identity;
  ESCROW_ASSIGN_OR_RETURN(identity.certificates, ReadPem(certificate_file));
  ESCROW_ASSIGN_OR_RETURN(identity.key, ReadPem(key_file));
  // Without this, OpenSSL would ask for one on the terminal.
  pem_password_cb* const no_password = [](char*, int, int, void*) { return -1; };
  const Certificate certificate(
      PEM_read_bio_X509(Reading(identity.certificates).get(), nullptr, no_password, nullptr));
  const PrivateKey key(
      PEM_read_bio_PrivateKey(Reading(identity.key).get(), nullptr, no_password, nullptr));
  if (!certificate)
    return absl::InvalidArgumentError(certificate_file + " holds no PEM certificate");
  if (!key) return absl::InvalidArgumentError(key_file + " holds no unencrypted PEM key");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(key_file, " is not the key of the first certificate in ", certificate_file));
  }
  return identity;
}

absl::StatusOr<TlsIdentity> OwnTlsIdentity(const std::string& directory) {
  absl::StatusOr<TlsIdentity> identity = LoadTlsIdentity(
      absl::StrCat(directory, "/", kCertificateName), absl::StrCat(directory, "/", kKeyName));
  if (identity.ok()) return identity;
  if (!absl::IsNotFound(identity.status())) {
    return absl::FailedPreconditionError(absl::StrCat(
        identity.status().message(), "; delete ", directory, " to have a new certificate made"));
  }
  ESCROW_ASSIGN_OR_RETURN(TlsIdentity made, MakeSelfSigned());
  // A full disk must not keep the broker from starting.
  const absl::Status kept = Keep(made, directory);
  LOG_IF(WARNING, !kept.ok()) << "The TLS certificate is for this run only: " << kept.message();
  return made;
}

}  // namespace escrow::host
