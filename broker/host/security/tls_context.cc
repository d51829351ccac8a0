#include "broker/host/security/tls_context.h"

#include <glog/logging.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <utility>

#include "absl/functional/function_ref.h"

namespace escrow::host {
namespace {

using PemReader = std::unique_ptr<BIO, decltype(&BIO_free)>;

PemReader ReaderOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

bool UseEachCertificate(const std::string& pem, absl::FunctionRef<bool(X509*)> use) {
  const PemReader reader = ReaderOf(pem);
  bool is_used = true;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr)) {
    is_used = is_used && use(certificate);
    X509_free(certificate);
  }
  ERR_clear_error();
  return is_used;
}

bool ConfigureContext(SSL_CTX* context, const TlsIdentity& identity) {
  // Without resumption, every connection meets the authorities that are in force.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  if (!identity.client_authorities.empty()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  bool is_first = true;
  const auto show = [&](X509* certificate) {
    return (std::exchange(is_first, false) ? SSL_CTX_use_certificate(context, certificate)
                                           : SSL_CTX_add1_chain_cert(context, certificate)) == 1;
  };
  const auto trust = [&](X509* authority) {
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority) == 1 &&
           SSL_CTX_add_client_CA(context, authority) == 1;
  };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(ReaderOf(identity.key).get(), nullptr, nullptr, nullptr),
      EVP_PKEY_free);
  return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
         SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1 &&
         UseEachCertificate(identity.certificates, show) &&
         UseEachCertificate(identity.client_authorities, trust) && key != nullptr &&
         SSL_CTX_use_PrivateKey(context, key.get()) == 1;
}

}  // namespace

SSL_CTX* TlsContext::Current() {
  const std::shared_ptr<const TlsIdentity> identity = access_.tls();
  if (std::exchange(identity_, identity) == identity) return context_.get();
  context_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (context_ == nullptr || !ConfigureContext(context_.get(), *identity)) {
    LOG(ERROR) << "OpenSSL refuses the certificates, so only gRPC's clients get TLS";
    context_.reset();
  }
  ERR_clear_error();
  return context_.get();
}

}  // namespace escrow::host
