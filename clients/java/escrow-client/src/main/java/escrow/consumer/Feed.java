package escrow.consumer;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.collect.Lists;
import com.google.common.util.concurrent.Monitor;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.Receipt;
import escrow.consumer.Prefetch.Leased;
import escrow.internal.session.Attachment;
import escrow.internal.session.Limits;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ScheduledExecutorService;
import java.util.stream.Collectors;

/** A subscription's side of the protocol: it pulls, renews leases, and batches acks. */
final class Feed {
  /** {@code report} must be quick. {@code attachment} may be null. */
  record Settings(Session session, String group, Pull pull, Duration lease, Attachment attachment,
      ScheduledExecutorService timers, java.util.function.Consumer<Throwable> report) {}

  /** Two renewals in a row may be late before a lease is lost. */
  private static final int RENEWALS_PER_LEASE = 3;

  private final Settings settings;
  private final Monitor monitor = new Monitor();
  private final Monitor.Guard hasWork;
  private final Monitor.Guard isSettled;

  // Guarded by the monitor.
  private final Prefetch held;
  private final List<Receipt> acks = new ArrayList<>();
  private Request pull;
  private boolean resting;
  private boolean acking;
  private boolean stopping;
  private boolean confirmed = true;
  private int unsettled;
  private int renewals;
  private final Runnable onStreamLost = () -> locked(this::survive);

  Feed(Settings settings, Prefetch held) {
    this.settings = settings;
    this.held = held;
    hasWork = monitor.newGuard(() -> stopping || held.hasWaiting());
    isSettled = monitor.newGuard(() -> pull == null && unsettled == 0);
  }

  void start(Pulled first) {
    long period = settings.lease().toMillis() / RENEWALS_PER_LEASE;
    settings.timers()
        .scheduleWithFixedDelay(() -> locked(this::renewLeases), period, period, MILLISECONDS);
    if (settings.pull().returnsOnDisconnect()) {
      settings.session().addStreamLostListener(onStreamLost);
    }
    locked(() -> accept(first));
  }

  /** Waits for a message. Null once it is stopping. */
  Leased take() {
    monitor.enterWhenUninterruptibly(hasWork);
    try {
      Leased message = stopping ? null : held.begin();
      maybePull();
      return message;
    } finally {
      monitor.leave();
    }
  }

  void finish(Leased message, Disposition how, long tookNanos) {
    locked(() -> {
      held.finish(message, tookNanos);
      if (how == Disposition.ack()) {
        acks.add(message.receipt());
        flushAcks();
      } else {
        settle(List.of(message.receipt()), how);
      }
      maybePull();
    });
  }

  void stopPulling() {
    settings.session().removeStreamLostListener(onStreamLost);
    locked(() -> {
      stopping = true;
      // The cancel goes first, or the waiting pull would take what is given back.
      if (pull != null) {
        settings.session().cancel(pull);
      }
      giveBackWaiting();
    });
  }

  /** Whether the broker has confirmed all that was sent since the stop. */
  boolean awaitBroker(Duration timeout) {
    if (!monitor.enterWhenUninterruptibly(isSettled, NANOSECONDS.convert(timeout), NANOSECONDS)) {
      monitor.enter();
    }
    try {
      return confirmed && unsettled == 0;
    } finally {
      monitor.leave();
    }
  }

  private void locked(Runnable action) {
    monitor.enter();
    try {
      action.run();
    } finally {
      monitor.leave();
    }
  }

  private void submit(Request request, Request.Callback whenDone) {
    settings.session()
        .submit(request.then((reply, failure) -> locked(() -> whenDone.done(reply, failure))));
  }

  private void maybePull() {
    int size = pull != null || stopping || resting ? 0 : held.pullSize();
    if (size > 0) {
      pull = settings.pull().maxMessages(size).requestAs(settings.group());
      submit(pull, this::takePulled);
    }
  }

  private void takePulled(Reply reply, EscrowException failure) {
    pull = null;
    if (failure == null) {
      accept(Pulled.of(reply.getPull()));
    } else if (!stopping) {
      resting = true;
      settings.report().accept(failure);
      settings.timers().schedule(() -> locked(this::resume), 1, SECONDS);
    }
  }

  /** The broker has taken the leases back, or is about to. Only those in use are worth saving. */
  private void survive() {
    giveBackWaiting();
    renewLeases();
    maybePull();
  }

  private void resume() {
    resting = false;
    if (settings.attachment() != null && !stopping) {
      settings.attachment().resume();
    }
    maybePull();
  }

  private void accept(Pulled pulled) {
    held.add(pulled);
    if (stopping) {
      giveBackWaiting();
    }
    maybePull();
  }

  private void giveBackWaiting() {
    Lists.partition(held.dropWaiting(), Limits.RECEIPTS)
        .forEach(batch -> settle(batch, Disposition.UNTRIED));
  }

  /** One request at a time, which takes all that gathered meanwhile. */
  private void flushAcks() {
    if (!acking && !acks.isEmpty()) {
      List<Receipt> first = acks.subList(0, Math.min(acks.size(), Limits.RECEIPTS));
      List<Receipt> batch = List.copyOf(first);
      first.clear();
      acking = true;
      settle(batch, Disposition.ack());
    }
  }

  private void settle(List<Receipt> receipts, Disposition how) {
    unsettled++;
    submit(Request.of(Receipts.settling(receipts, how)), (reply, failure) -> {
      unsettled--;
      boolean isAck = how == Disposition.ack();
      EscrowException error = failure != null ? failure : Receipts.firstRefusal(reply).orElse(null);
      // A message that was to be given back, and that another consumer has, is where it should be.
      if (error != null && (isAck || error.kind() != ErrorKind.LEASE_LOST)) {
        confirmed &= !stopping;
        settings.report().accept(error);
      }
      if (isAck) {
        acking = false;
        flushAcks();
      }
    });
  }

  private void renewLeases() {
    if (renewals > 0) {
      return; // While the broker is away, they do not pile up.
    }
    for (List<Receipt> batch : Lists.partition(held.receipts(), Limits.RECEIPTS)) {
      renewals++;
      Command.Builder extend =
          Receipts.extending(batch, settings.lease(), settings.pull().returnsOnDisconnect());
      submit(Request.of(extend), (reply, failure) -> {
        renewals--;
        if (failure != null) {
          settings.report().accept(failure);
        } else if (held.lose(refusedOf(batch, reply))) {
          Receipts.firstRefusal(reply).ifPresent(settings.report());
          maybePull();
        }
      });
    }
  }

  private static Set<Receipt> refusedOf(List<Receipt> batch, Reply reply) {
    return reply.getExtend().getRefusalsList().stream()
        .map(refusal -> batch.get(refusal.getIndex()))
        .collect(Collectors.toSet());
  }
}
