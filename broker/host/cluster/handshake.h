// How the two ends of a link prove to each other that they know the cluster's secret.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "escrow/v1/link.pb.h"

namespace escrow::host {

namespace peers = v1::peers;

// What all nodes of a cluster must have alike.
struct ClusterCredentials {
  std::string cluster;
  std::string secret;
  // A node that asks less of its clients would be a way around the others.
  bool asks_for_keys = false;
  bool asks_for_certificates = false;
};

// One end's part. The caller's opening could be replayed, and only keeps strangers from being read
// from or shown a proof. The callee's answer and the caller's confirmation cover both challenges,
// and the certificate that the callee shows: so nobody can stand between them, whoever signed it.
class Handshake {
 public:
  explicit Handshake(const ClusterCredentials& credentials) : credentials_(credentials) {}

  // In this order, by caller and callee in turn. `certificate` is in PEM, and empty without TLS.
  peers::Hello Open();
  absl::StatusOr<peers::Hello> Answer(const peers::Hello& opening, const std::string& certificate);
  absl::StatusOr<peers::Hello> Confirm(const peers::Hello& answer, const std::string& certificate);
  absl::Status Accept(const peers::Hello& confirmation) const;

 private:
  // Takes the challenge and the demands.
  void Record(const peers::Hello& hello);
  std::string Proof(absl::string_view step) const;
  absl::Status Check(const peers::Hello& hello, absl::string_view step) const;

  const ClusterCredentials& credentials_;
  std::string transcript_;
};

}  // namespace escrow::host
