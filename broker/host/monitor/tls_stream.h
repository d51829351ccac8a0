// The server's side of TLS, over a stream that bounds the handshake along with the request.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "common/bounded_http.h"

namespace escrow::host {

class TlsStream final : public HttpStream {
 public:
  // `context` is needed only during this call.
  TlsStream(HttpStream& wire, SSL_CTX* context) : wire_(wire), tls_(SSL_new(context), SSL_free) {
    if (tls_ == nullptr) return;
    BIO* bio = BIO_new(WireMethod());
    BIO_set_data(bio, &wire);
    SSL_set_bio(tls_.get(), bio, bio);
  }
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  ~TlsStream() override {
    if (tls_ != nullptr && SSL_is_init_finished(tls_.get()) == 1) SSL_shutdown(tls_.get());
    ERR_clear_error();
  }

  bool Accept() { return tls_ != nullptr && SSL_accept(tls_.get()) == 1; }

  ssize_t read(char* into, std::size_t size) override {
    return SSL_read(tls_.get(), into, static_cast<int>(size));
  }
  ssize_t write(const char* from, std::size_t size) override {
    return size == 0 ? 0 : SSL_write(tls_.get(), from, static_cast<int>(size));
  }
  bool AwaitInput() const override { return wire_.AwaitInput(); }
  bool AwaitRoom() const override { return wire_.AwaitRoom(); }
  int socket() const override { return wire_.socket(); }

 private:
  static HttpStream& WireOf(BIO* bio) { return *static_cast<HttpStream*>(BIO_get_data(bio)); }

  static const BIO_METHOD* WireMethod() {
    static const BIO_METHOD* const kMethod = [] {
      BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "httplib::Stream");
      BIO_meth_set_read(method, [](BIO* bio, char* into, int size) {
        return static_cast<int>(WireOf(bio).read(into, size));
      });
      BIO_meth_set_write(method, [](BIO* bio, const char* from, int size) {
        return static_cast<int>(WireOf(bio).write(from, size));
      });
      BIO_meth_set_ctrl(method, [](BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
        return command == BIO_CTRL_FLUSH ? 1L : 0L;
      });
      return method;
    }();
    return kMethod;
  }

  HttpStream& wire_;
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
};

}  // namespace escrow::host
