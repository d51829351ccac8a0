// A real broker with access keys, and callers that sign by the manual and not by the SDKs' code.
#pragma once

#include <gmock/gmock.h>
#include <openssl/hmac.h>

#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/broker_process.h"

namespace escrow::testing {

using Headers = std::map<std::string, std::string>;
using Words = std::vector<std::string>;
using ::testing::HasSubstr;
using ::testing::Not;

inline std::string SecretOf(const std::string& key) { return "the-secret-of-the-key-" + key; }

inline std::string KeyEntry(const std::string& key, const std::string& settings) {
  return absl::StrCat("[keys.", key, "]\nsecret = '", SecretOf(key), "'\n", settings, "\n");
}

inline constexpr const char* kShopRights = R"(producer_group = 'shop'
produce = ['orders']
consume = { topics = ['orders', '%DLQ%*'], groups = ['billing'] }
)";

inline std::string UsualKeys() {
  return KeyEntry("shop", kShopRights) +
         KeyEntry("root",
                  std::string(kShopRights) + "administer = { topics = ['*'], groups = ['*'] }") +
         KeyEntry("console", "inspect = { topics = ['*'], groups = ['*'] }") +
         KeyEntry("probe", "monitor = { topics = ['*'], groups = ['*'] }") + KeyEntry("bare", "") +
         // Every kind of right, to other names.
         KeyEntry("depot", R"(producer_group = 'depot'
produce = ['depot.*']
consume = { topics = ['depot.*'], groups = ['depot*'] }
administer = [{ topics = ['depot.*'], groups = ['depot*'] }])") +
         // The shop's topic, as another service.
         KeyEntry("kiosk", R"(producer_group = 'kiosk'
produce = ['orders']
consume = { topics = ['*'], groups = ['kiosk'] })");
}

inline std::string HexHmac(const EVP_MD* digest, const std::string& secret,
                           const std::string& text) {
  std::string mac(EVP_MD_get_size(digest), '\0');
  HMAC(digest, secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(mac.data()), nullptr);
  return absl::BytesToHexString(mac);
}

inline Headers NativeHeaders(const std::string& key, const std::string& secret,
                             absl::Time at = absl::Now()) {
  const std::string text = absl::StrCat(key, ":", absl::ToUnixSeconds(at));
  return {{"authorization",
           absl::StrCat("Escrow-HMAC-SHA256 ", text, ":", HexHmac(EVP_sha256(), secret, text))}};
}

inline Headers As(const std::string& key) { return NativeHeaders(key, SecretOf(key)); }

struct SignedContext : PatientContext {
  explicit SignedContext(const Headers& headers) {
    for (const auto& [name, value] : headers) AddMetadata(name, value);
  }
};

// One Session stream.
class Stream {
 public:
  Stream(const std::shared_ptr<grpc::Channel>& channel, const Headers& headers)
      : context_(headers), stream_(v1::Broker::Stub(channel).Session(&context_)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { context_.TryCancel(); }

  void Post(const std::string& command) {
    stream_->Write(FromText<v1::ClientFrame>("commands { " + command + " }"));
  }

  // If the broker ends the stream as UNAUTHENTICATED, that is given as the reply's error.
  v1::Reply NextReply() {
    for (v1::ServerFrame frame; stream_->Read(&frame);) {
      if (!frame.replies().empty()) return frame.replies(0);
    }
    const grpc::Status status = stream_->Finish();
    EXPECT_EQ(status.error_code(), grpc::UNAUTHENTICATED) << status.error_message();
    v1::Reply reply;
    reply.mutable_error()->set_code(v1::Error::UNAUTHENTICATED);
    reply.mutable_error()->set_message(status.error_message());
    return reply;
  }

  v1::Reply Ask(const std::string& command) {
    Post(command);
    return NextReply();
  }

 private:
  SignedContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ClientFrame, v1::ServerFrame>> stream_;
};

MATCHER(IsServed, "") {
  *result_listener << arg.ShortDebugString();
  return !arg.has_error();
}

MATCHER_P2(IsRefusedAs, code, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.error().code() == code && arg.error().message().find(text) != std::string::npos;
}

inline auto IsDenied() { return IsRefusedAs(v1::Error::PERMISSION_DENIED, "access key"); }

inline constexpr const char* kHiddenFromKey = "hidden from access key";

// The refusal of an id that is another's, or nobody's.
inline auto IsHidden() {
  return ::testing::AnyOf(IsRefusedAs(v1::Error::TRANSACTION_NOT_FOUND, kHiddenFromKey),
                          IsRefusedAs(v1::Error::STALE_ID, kHiddenFromKey));
}

// Certificates for localhost, made by the openssl program.
class Certificates {
 public:
  std::string Path(const std::string& file) const { return dir_.path() / file; }

  // Each makes NAME.pem and NAME.key.
  void MakeAuthority(const std::string& name) const {
    Request(name, {"-x509", "-out", Path(name + ".pem")});
  }

  void Issue(const std::string& name, const std::string& authority, int days = 2) const {
    Request(name,
            {"-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-out", Path("request")});
    Run({"openssl", "x509", "-req", "-in", Path("request"), "-copy_extensions", "copy", "-CA",
         Path(authority + ".pem"), "-CAkey", Path(authority + ".key"), "-days",
         std::to_string(days), "-out", Path(name + ".pem")});
  }

 private:
  void Request(const std::string& name, const Words& more) const {
    Words command = {
        "openssl", "req",   "-newkey",     "ec",      "-pkeyopt",         "ec_paramgen_curve:P-256",
        "-noenc",  "-subj", "/CN=" + name, "-keyout", Path(name + ".key")};
    command.insert(command.end(), more.begin(), more.end());
    Run(command);
  }

  static void Run(const Words& command) {
    const ProcessResult result = RunProcess(command);
    EXPECT_EQ(result.exit_code, 0) << result;
  }

  TempDir dir_;
};

class AccessTest : public ::testing::Test {
 protected:
  ~AccessTest() override { EXPECT_THAT(broker.log(), Not(HasSubstr(SecretOf("")))); }

  std::string WriteKeys(const std::string& toml) const {
    WriteFile(dir.path() / "access.toml", toml);
    return dir.path() / "access.toml";
  }

  void Restart(Words flags) {
    EXPECT_EQ(broker.Stop(), 0);
    broker.Start(std::move(flags));
    channel = ChannelTo(broker.address());
  }

  // Waits until the broker has logged the text once more.
  void Reload(const std::string& logged = "Reloaded the access keys") const {
    const std::size_t before = broker.log().size();
    broker.Signal(SIGHUP);
    ASSERT_TRUE(WaitUntil([&] { return broker.log().find(logged, before) != std::string::npos; }));
  }

  v1::Reply Ask(const std::string& key, const std::string& command) const {
    return Stream(channel, As(key)).Ask(command);
  }

  v1::Reply Do(const std::string& key, const std::string& command) const {
    v1::Reply reply = Ask(key, command);
    EXPECT_THAT(reply, IsServed()) << command;
    return reply;
  }

  std::string PrepareAs(const std::string& key, const std::string& group,
                        const std::string& topic) const {
    return Do(key,
              "prepare { group: '" + group + "' messages { topic: '" + topic + "' keys: '17' } }")
        .prepare()
        .id();
  }

  TempDir dir;
  BrokerProcess broker{{"--access-file", WriteKeys(UsualKeys()), "--check-after", "1h"}};
  std::shared_ptr<grpc::Channel> channel = ChannelTo(broker.address());
};

}  // namespace escrow::testing
