// The rules for a transaction that has waited in a guard's outbox. It keeps its id, whatever has
// become of its producer, so "never seen" cannot be read from the sequence as for other requests.
#pragma once

#include <string>

#include "broker/core/base/config.h"
#include "broker/core/ports.h"
#include "broker/core/writer.h"

namespace escrow::core {

// Refuses a malformed request, or one whose id belongs to another group. `known_group` is that of
// the transaction, if the broker has it.
Refusal CheckOutboxOwner(const State& state, const v1::PrepareRequest& request, TransactionId id,
                         const std::string* known_group);

// For an id of which the broker has no record: whether it is certain to be new, and in its turn.
Refusal AdmitFromOutbox(const State& state, History& history, const Config& config,
                        const v1::PrepareRequest::FromOutbox& outbox, TransactionId id);

// Makes the id's producer known if it is not. Like the broker's own it has no group, so nobody can
// resume it, and no late request of its former life is taken for a new one.
void AdoptProducer(Writer& writer, ProducerId id);

}  // namespace escrow::core
