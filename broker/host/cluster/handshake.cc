#include "broker/host/cluster/handshake.h"

#include <glog/logging.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "absl/strings/str_cat.h"
#include "broker/host/security/tls.h"
#include "common/secrets.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr int kChallengeBytes = 32;

unsigned char* BytesOf(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

peers::Hello NewChallenge() {
  peers::Hello hello;
  hello.mutable_challenge()->resize(kChallengeBytes);
  CHECK(RAND_bytes(BytesOf(*hello.mutable_challenge()), kChallengeBytes) == 1);
  return hello;
}

absl::Status CheckAlike(bool callers, bool own, absl::string_view flag) {
  if (callers == own) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("only one of the two nodes has ", flag,
                   ", so the other would be a way around it; give it to all or none"));
}

}  // namespace

peers::Hello Handshake::Open() {
  peers::Hello opening = NewChallenge();
  opening.set_asks_for_keys(credentials_.asks_for_keys);
  opening.set_asks_for_certificates(credentials_.asks_for_certificates);
  Record(opening);
  opening.set_proof(Proof("open"));
  return opening;
}

absl::StatusOr<peers::Hello> Handshake::Answer(const peers::Hello& opening,
                                               const std::string& certificate) {
  Record(opening);
  ESCROW_RETURN_IF_ERROR(Check(opening, "open"));
  ESCROW_RETURN_IF_ERROR(
      CheckAlike(opening.asks_for_keys(), credentials_.asks_for_keys, "--access-file"));
  ESCROW_RETURN_IF_ERROR(CheckAlike(opening.asks_for_certificates(),
                                    credentials_.asks_for_certificates, "--tls-client-ca"));
  peers::Hello answer = NewChallenge();
  Record(answer);
  transcript_ += FingerprintOf(certificate);
  answer.set_proof(Proof("answer"));
  return answer;
}

absl::StatusOr<peers::Hello> Handshake::Confirm(const peers::Hello& answer,
                                                const std::string& certificate) {
  Record(answer);
  transcript_ += FingerprintOf(certificate);
  if (!Check(answer, "answer").ok()) {
    return absl::UnauthenticatedError(
        "what answers there does not know the cluster's secret, or a proxy ends TLS in between");
  }
  peers::Hello confirmation;
  confirmation.set_proof(Proof("confirm"));
  return confirmation;
}

absl::Status Handshake::Accept(const peers::Hello& confirmation) const {
  return Check(confirmation, "confirm");
}

void Handshake::Record(const peers::Hello& hello) {
  absl::StrAppend(&transcript_, hello.challenge().size(), ":", hello.challenge(),
                  hello.asks_for_keys() ? "k" : "-", hello.asks_for_certificates() ? "c" : "-");
}

std::string Handshake::Proof(absl::string_view step) const {
  std::string text =
      absl::StrCat("escrow link\n", step, "\n", credentials_.cluster, "\n", transcript_);
  std::string proof(EVP_MAX_MD_SIZE, '\0');
  unsigned int size = 0;
  CHECK(HMAC(EVP_sha256(), credentials_.secret.data(), static_cast<int>(credentials_.secret.size()),
             BytesOf(text), text.size(), BytesOf(proof), &size) != nullptr);
  proof.resize(size);
  return proof;
}

absl::Status Handshake::Check(const peers::Hello& hello, absl::string_view step) const {
  if (ConstantTimeEquals(hello.proof(), Proof(step))) return absl::OkStatus();
  return absl::UnauthenticatedError(
      "the two nodes differ in --cluster or in the secret of --cluster-secret-file");
}

}  // namespace escrow::host
