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

  // Without a configured certificate, it uses the broker's own in the data directory.
  static absl::StatusOr<std::unique_ptr<Access>> Open(const Settings& settings);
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
  explicit Access(const Settings& settings)
      : settings_(settings.access), etcd_(settings.cluster.etcd), data_dir_(settings.data_dir) {}

  // If these fail, what was in force stays so.
  absl::Status LoadKeys();
  absl::Status LoadTls();
  void DescribeEtcdCertificates();
  void ReloadOnSignal(const std::stop_token& stop);

  const AccessSettings settings_;
  const EtcdSettings etcd_;
  const std::string data_dir_;
  mutable std::mutex mutex_;
  api::AuthPolicy policy_;
  std::shared_ptr<const TlsIdentity> tls_;
  std::shared_ptr<const TlsIdentity> link_tls_;
  std::vector<v1::CertificateInfo> certificates_;
  std::vector<v1::CertificateInfo> etcd_certificates_;
  PolicyHandler on_new_policy_;
  std::jthread reloader_;
};

}  // namespace escrow::host
