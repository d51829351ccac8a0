#include "broker/host/security/access.h"

#include <glog/logging.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "broker/host/os/resolver.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

sigset_t ReloadSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  return signals;
}

absl::StatusOr<api::Keyring> ReadKeyring(const std::string& path) {
  ESCROW_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  absl::StatusOr<api::Keyring> keys = api::ParseKeyring(text);
  if (keys.ok()) return keys;
  return absl::InvalidArgumentError(absl::StrCat(path, ", ", keys.status().message()));
}

// A signature covers only the time, so whoever sees one can make any call with it.
bool RequiresTls(const AccessSettings& settings, const std::string& listen_address) {
  if (settings.require_tls || !settings.tls_client_ca.empty()) return true;
  return !settings.access_file.empty() && !settings.allow_plaintext &&
         IsBeyondLoopback(listen_address);
}

// A chain ends with the first of its certificates, and a list of authorities with the last.
void Describe(const char* use, const std::string& pem, bool is_chain,
              std::vector<v1::CertificateInfo>& described) {
  const std::vector<std::int64_t> expiries = ExpiriesOf(pem);
  if (expiries.empty()) return;
  described.emplace_back().set_use(use);
  described.back().set_expires_at_ms(is_chain ? expiries.front() : expiries.back());
}

std::vector<v1::CertificateInfo> DescribeCertificates(const AccessSettings& settings,
                                                      const TlsIdentity& identity,
                                                      const TlsIdentity& for_links) {
  std::vector<v1::CertificateInfo> described;
  if (!settings.tls_cert.empty())
    Describe("tls-cert", identity.certificates, /*is_chain=*/true, described);
  if (!settings.cluster_cert.empty())
    Describe("cluster-cert", for_links.certificates, /*is_chain=*/true, described);
  Describe("tls-client-ca", identity.client_authorities, /*is_chain=*/false, described);
  return described;
}

}  // namespace

absl::Status CheckAccess(const AccessSettings& settings, const std::string& listen_address) {
  const bool asks_credentials = !settings.access_file.empty() || !settings.tls_client_ca.empty();
  if (asks_credentials && settings.allow_anonymous) {
    return absl::InvalidArgumentError(
        "--allow-anonymous contradicts --access-file and --tls-client-ca; leave it out");
  }
  if (settings.allow_plaintext && (settings.require_tls || !settings.tls_client_ca.empty())) {
    return absl::InvalidArgumentError(
        "--allow-plaintext contradicts --require-tls and --tls-client-ca; leave it out");
  }
  if (!asks_credentials && !settings.allow_anonymous && IsBeyondLoopback(listen_address)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "on ", absl::CHexEscape(listen_address),
        ", anybody on the network could read, decide and delete everything. Give --access-file "
        "(`escrowctl key generate` starts one) or --tls-client-ca; or, to stay open as earlier "
        "versions did, add --allow-anonymous"));
  }
  if (!settings.access_file.empty()) {
    ESCROW_RETURN_IF_ERROR(ReadKeyring(settings.access_file).status());
  }
  if (!settings.tls_client_ca.empty()) {
    ESCROW_RETURN_IF_ERROR(LoadAuthorities(settings.tls_client_ca).status());
  }
  if (settings.tls_cert.empty() && settings.tls_key.empty()) return absl::OkStatus();
  return LoadTlsIdentity(settings.tls_cert, settings.tls_key).status();
}

void HoldReloadSignal() {
  const sigset_t signals = ReloadSignal();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

absl::StatusOr<std::unique_ptr<Access>> Access::Open(const Settings& settings) {
  std::unique_ptr<Access> access(new Access(settings));
  access->policy_.requires_tls = RequiresTls(access->settings_, settings.listen);
  ESCROW_RETURN_IF_ERROR(access->LoadKeys());
  ESCROW_RETURN_IF_ERROR(access->LoadTls());
  access->DescribeEtcdCertificates();
  access->reloader_ = std::jthread(std::bind_front(&Access::ReloadOnSignal, access.get()));
  return access;
}

Access::~Access() {
  if (reloader_.request_stop()) pthread_kill(reloader_.native_handle(), SIGHUP);
}

api::AuthPolicy Access::policy() const {
  const std::lock_guard lock(mutex_);
  return policy_;
}

bool Access::ProtectsMetricsOn(const std::string& address) const {
  return IsBeyondLoopback(address) && RequiresTls(settings_, address);
}

std::shared_ptr<const TlsIdentity> Access::tls() const {
  const std::lock_guard lock(mutex_);
  return tls_;
}

std::shared_ptr<const TlsIdentity> Access::link_tls() const {
  const std::lock_guard lock(mutex_);
  return link_tls_;
}

std::vector<v1::CertificateInfo> Access::certificates() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::CertificateInfo> all = certificates_;
  all.insert(all.end(), etcd_certificates_.begin(), etcd_certificates_.end());
  return all;
}

void Access::OnNewPolicy(PolicyHandler handler) {
  const std::lock_guard lock(mutex_);
  on_new_policy_ = std::move(handler);
}

absl::Status Access::LoadKeys() {
  const std::string& path = settings_.access_file;
  if (path.empty()) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(api::Keyring keys, ReadKeyring(path));
  if (struct stat file{}; ::stat(path.c_str(), &file) == 0 && (file.st_mode & S_IROTH) != 0) {
    LOG(WARNING) << "Every user of this machine can read the secrets in " << path
                 << "; use chmod o-r";
  }
  const std::lock_guard lock(mutex_);
  policy_.keys = std::make_shared<const api::Keyring>(std::move(keys));
  if (on_new_policy_) on_new_policy_(policy_);
  return absl::OkStatus();
}

absl::Status Access::LoadTls() {
  ESCROW_ASSIGN_OR_RETURN(TlsIdentity identity,
                          settings_.tls_cert.empty() && settings_.tls_key.empty()
                              ? OwnTlsIdentity(data_dir_ + "/tls")
                              : LoadTlsIdentity(settings_.tls_cert, settings_.tls_key));
  if (!settings_.tls_client_ca.empty()) {
    ESCROW_ASSIGN_OR_RETURN(identity.client_authorities, LoadAuthorities(settings_.tls_client_ca));
  }
  ESCROW_ASSIGN_OR_RETURN(TlsIdentity for_links,
                          settings_.cluster_cert.empty()
                              ? absl::StatusOr<TlsIdentity>(identity)
                              : LoadTlsIdentity(settings_.cluster_cert, settings_.cluster_key));
  const std::lock_guard lock(mutex_);
  certificates_ = DescribeCertificates(settings_, identity, for_links);
  tls_ = std::make_shared<const TlsIdentity>(std::move(identity));
  link_tls_ = std::make_shared<const TlsIdentity>(std::move(for_links));
  return absl::OkStatus();
}

void Access::DescribeEtcdCertificates() {
  std::vector<v1::CertificateInfo> described;
  if (!etcd_.cert.empty())
    Describe("etcd-cert", ReadSmallFile(etcd_.cert).value_or(""), /*is_chain=*/true, described);
  if (!etcd_.ca.empty())
    Describe("etcd-ca", ReadSmallFile(etcd_.ca).value_or(""), /*is_chain=*/false, described);
  const std::lock_guard lock(mutex_);
  etcd_certificates_ = std::move(described);
}

// Apart, so that a certificate that has expired cannot keep a key from being revoked.
void Access::ReloadOnSignal(const std::stop_token& stop) {
  const sigset_t signals = ReloadSignal();
  // The files for etcd come into force without a signal.
  constexpr timespec kEtcdPeriod{.tv_sec = 60};
  while (true) {
    const bool is_signalled = sigtimedwait(&signals, nullptr, &kEtcdPeriod) == SIGHUP;
    if (stop.stop_requested()) return;
    DescribeEtcdCertificates();
    if (!is_signalled) continue;
    const absl::Status certificates = LoadTls();
    LOG_IF(INFO, certificates.ok()) << "Reloaded the certificates";
    LOG_IF(ERROR, !certificates.ok()) << "Keeping the old certificates: " << certificates.message();
    const absl::Status keys = LoadKeys();
    LOG_IF(ERROR, !keys.ok()) << "Keeping the old access keys: " << keys.message();
  }
}

}  // namespace escrow::host
