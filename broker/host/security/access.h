// The access keys and certificates in force, which SIGHUP reads anew.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/api/auth/policy.h"
#include "broker/host/config/settings.h"
#include "broker/host/security/tls.h"
#include "escrow/v1/admin.pb.h"

namespace escrow::host {

// Reads and validates every file that the settings name, and refuses to let strangers in beyond
// loopback. It changes nothing, and binds nothing.
absl::Status CheckAccess(const AccessSettings& settings, const std::string& listen_address);

// Call this before any thread is started.
void HoldReloadSignal();

// Thread-safe.
class Access {
 public:
  using PolicyHandler = std::function<void(api::AuthPolicy)>;

  // Without a configured certificate, it uses the broker's own in `data_dir`.
  static absl::StatusOr<std::unique_ptr<Access>> Open(AccessSettings settings,
                                                      const std::string& listen_address,
                                                      const std::string& data_dir);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  api::AuthPolicy policy() const;
  // Whether metrics on this address take TLS and the credentials that calls do.
  bool ProtectsMetricsOn(const std::string& address) const;
  // Another object after each reload.
  std::shared_ptr<const TlsIdentity> tls() const;
  // The one for dialling other nodes.
  std::shared_ptr<const TlsIdentity> link_tls() const;
  // When each configured file stops being of use. The self-signed certificate never does.
  std::vector<v1::CertificateInfo> certificates() const;
  // Has the handler called, on another thread, after each reload of the keys. Null ends that.
  void OnNewPolicy(PolicyHandler handler);

 private:
  Access(AccessSettings settings, std::string data_dir)
      : settings_(std::move(settings)), data_dir_(std::move(data_dir)) {}

  // If these fail, what was in force stays so.
  absl::Status LoadKeys();
  absl::Status LoadTls();
  void ReloadOnSignal(const std::stop_token& stop);

  const AccessSettings settings_;
  const std::string data_dir_;
  mutable std::mutex mutex_;
  api::AuthPolicy policy_;
  std::shared_ptr<const TlsIdentity> tls_;
  std::shared_ptr<const TlsIdentity> link_tls_;
  std::vector<v1::CertificateInfo> certificates_;
  PolicyHandler on_new_policy_;
  std::jthread reloader_;
};

}  // namespace escrow::host
