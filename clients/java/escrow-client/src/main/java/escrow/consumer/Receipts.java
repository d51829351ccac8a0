package escrow.consumer;

import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.Receipt;
import escrow.internal.session.Limits;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Consumer.AckRequest;
import escrow.v1.Consumer.ExtendRequest;
import escrow.v1.Consumer.ReceiptsResponse.Refusal;
import escrow.v1.Types;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Optional;

/** The commands that take receipts, and their replies. */
final class Receipts {
  private Receipts() {}

  static Command.Builder settling(Collection<Receipt> receipts, Disposition how) {
    List<String> tokens = Limits.tokensOf(receipts);
    return how.nack == null
        ? Command.newBuilder().setAck(AckRequest.newBuilder().addAllReceipts(tokens))
        : Command.newBuilder().setNack(how.nack.toBuilder().addAllReceipts(tokens));
  }

  static Command.Builder extending(
      Collection<Receipt> receipts, Duration lease, boolean returnOnDisconnect) {
    return Command.newBuilder().setExtend(ExtendRequest.newBuilder()
        .addAllReceipts(Limits.tokensOf(receipts))
        .setLeaseMs(Pull.leaseMs(lease))
        .setReturnOnDisconnect(returnOnDisconnect));
  }

  /** Waits for the reply, and throws its first refusal. */
  static void call(Session session, Collection<Receipt> receipts, Command.Builder command) {
    if (!receipts.isEmpty()) {
      Request request = Request.of(command);
      firstRefusal(session.call(request)).ifPresent(refusal -> {
        if (command.hasNack() && request.wasRepeated()) {
          throw new OutcomeUnknownException("the reply to an earlier try was lost, which may itself"
              + " have ended the lease: " + refusal.getMessage(), refusal);
        }
        throw refusal;
      });
    }
  }

  static Optional<NotDoneException> firstRefusal(Reply reply) {
    List<Refusal> refusals = switch (reply.getResponseCase()) {
      case ACK -> reply.getAck().getRefusalsList();
      case NACK -> reply.getNack().getRefusalsList();
      default -> reply.getExtend().getRefusalsList();
    };
    return refusals.stream().findFirst().map(first -> {
      Types.Error error = first.getError();
      return new NotDoneException(error.toBuilder().setMessage(error.getMessage() + " ("
          + refusals.size() + " refused, the first at index " + first.getIndex() + ")").build());
    });
  }
}
