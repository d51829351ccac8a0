"""Keeps a subscription's workers supplied: it pulls ahead, renews leases and batches acks."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

from escrow._base import clock, limits
from escrow._base.process import io_loop, log
from escrow._consuming import commands
from escrow._consuming.attachment import Attachment
from escrow._session.requests import Request
from escrow._session.session import Session
from escrow.errors import ClosedError, LeaseLostError, NotDoneError
from escrow.messages import Delivery
from escrow.v1.broker_pb2 import Reply
from escrow.v1.consumer_pb2 import PullRequest, PullResponse

_LONG_POLL_MS = 30_000
_REST_AFTER_FAILED_PULL = 1.0
# Two renewals in a row may be late before a lease is lost.
_RENEWALS_PER_LEASE = 3
# It fetches ahead what the workers get through in this time, so a slow consumer hoards nothing.
_PREFETCH_SECONDS = 0.1
_PREFETCH_MESSAGES = 1024
_PREFETCH_BYTES = 8 << 20


class Feed:
    """Thread-safe. Its timers run on the I/O loop, so a busy application loses no lease."""

    def __init__(
        self, session: Session, template: PullRequest, workers: int, attachment: Attachment | None
    ) -> None:
        self.stopped: Future[None] = Future()
        self.settled: Future[None] = Future()
        """Done once it has stopped, and the broker has confirmed what became of each message."""
        self.loss: NotDoneError | None = None
        """Set if it has stopped since its exclusive or temporary group is no longer its own."""
        self._session = session
        self._attachment = attachment
        self._template = template
        self._workers = workers
        self._loop = io_loop.get()

        # Reentrant, since the callback of a request that fails at once runs in place.
        self._lock = threading.RLock()
        self._waiting: dict[str, Delivery] = {}
        self._waiting_bytes = 0
        self._expiries_ms: dict[str, int] = {}
        self._running: set[str] = set()
        self._lost: set[str] = set()
        self._takers: deque[Future[Delivery | None]] = deque()
        self._handling_time: float | None = None
        self._pull: Request | None = None
        self._attach_due = False
        self._resting = False
        self._acks: list[str] = []
        self._acking = False
        self._unsettled = 0
        self._renewals = 0
        self._is_over = False

    def start(self, first: PullResponse | None) -> None:
        """Takes the answer to the first pull, unless the broker was away."""
        if self._template.return_on_disconnect:
            self._session.watch(self._on_stream)
        with self._lock:
            if first is None:
                self._attach_due = True
            else:
                self._accept(first)
            self._advance()
        if self._attachment:
            self._attachment.lost.add_done_callback(self._on_lost)
        self._loop.call_soon_threadsafe(self._keep_renewing)

    def take(self) -> Future[Delivery | None]:
        """A worker's next message, or None when it should end."""
        taker: Future[Delivery | None] = Future()
        with self._lock:
            self._takers.append(taker)
            self._advance()
        return taker

    def finish(self, delivery: Delivery, nack: Request | None, took: float = 0) -> None:
        """Acknowledges a message that was taken, unless a `nack` is given."""
        with self._lock:
            self._running.remove(delivery.receipt)
            self._lost.discard(delivery.receipt)
            self._handling_time = ((self._handling_time or took) * 7 + took) / 8
            if nack:
                self._settle(nack)
            else:
                self._acks.append(delivery.receipt)
            self._advance()

    def stop(self) -> None:
        with self._lock:
            if self.stopped.done():
                return
            self.stopped.set_result(None)
            # The cancel goes first, or the waiting pull would take what is given back.
            if self._pull:
                self._session.cancel(self._pull)
            self._advance()

    def stop_soon(self) -> None:
        """As `stop`, but takes no lock, so a signal handler may call it."""
        self._loop.call_soon_threadsafe(self.stop)

    def _on_lost(self, lost: Future[NotDoneError]) -> None:
        with self._lock:
            if not self.stopped.done():
                self.loss = lost.result()
                self._report("the subscription has ended", self.loss)
                self.stop()

    def _on_stream(self, connected: bool) -> None:
        """For leases that end with their stream. After a restart, a new one can take them over."""
        with self._lock:
            if connected:
                self._renew_leases()
            else:
                self._give_back(list(self._waiting))
                self._advance()

    def _advance(self) -> None:
        """Does whatever has become possible."""
        if self._acks and not self._acking:
            self._acking = True
            batch = self._acks[: limits.PULL_MESSAGES]
            del self._acks[: limits.PULL_MESSAGES]
            self._settle(commands.ack(batch))
        if self.stopped.done():
            self._wind_down()
            return
        while self._waiting and self._takers:
            if expired := list(itertools.takewhile(self._has_expired, self._waiting)):
                self._give_back(expired)
                continue
            delivery = self._remove_waiting(next(iter(self._waiting)))
            self._running.add(delivery.receipt)
            self._takers.popleft().set_result(delivery)
        if not self._pull and not self._resting and (count := self._pull_size()):
            self._start_pull(count)

    def _start_pull(self, count: int) -> None:
        if self._attach_due and self._attachment:
            self._attach_due = False
            self._pull = self._attachment.attach()
            self._await(self._pull.reply, self._on_pulled)
        else:
            self._pull = commands.pull(self._template, count, _LONG_POLL_MS)
            self._submit(self._pull, self._on_pulled)

    def _has_expired(self, receipt: str) -> bool:
        return receipt in self._expiries_ms and self._expiries_ms[receipt] <= clock.now_ms()

    def _wind_down(self) -> None:
        while self._takers:
            self._takers.popleft().set_result(None)
        self._unsettled += 1  # So that a nack which fails at once does not end the wait early.
        self._give_back(list(self._waiting))
        self._unsettled -= 1
        if self._pull or self._running or self._unsettled or self._is_over:
            return
        self._is_over = True
        self._session.unwatch(self._on_stream)
        if self._attachment and (detached := self._attachment.release()):
            detached.add_done_callback(lambda _: self.settled.set_result(None))
        else:
            self.settled.set_result(None)

    def _give_back(self, untried: Sequence[str]) -> None:
        for receipt in untried:
            self._remove_waiting(receipt)
        for batch in _batches(untried):
            request = commands.give_back(batch)
            # If a repeated pull took them first, their last delivery would count as handled.
            request.first = not self._session.established
            self._settle(request)

    def _pull_size(self) -> int:
        ahead = 0
        if self._handling_time is not None:
            each = max(self._handling_time, 1e-9)
            ahead = min(int(_PREFETCH_SECONDS * self._workers / each), _PREFETCH_MESSAGES)
        idle = self._workers - len(self._running)
        # Waiting until half is used up makes for few, large pulls.
        if self._waiting_bytes >= _PREFETCH_BYTES or len(self._waiting) > idle + ahead // 2:
            return 0
        return idle + ahead - len(self._waiting)

    def _on_pulled(self, reply: Future[Reply]) -> None:
        self._pull = None
        if not (error := reply.exception()):
            self._accept(reply.result().pull)
        elif isinstance(error, ClosedError):
            self.stop()
        elif not self.stopped.done():
            self._report("a pull failed", error)
            # The answer to an attach tells whether the group is lost.
            self._attach_due = self._resting = True
            self._loop.call_soon_threadsafe(
                self._loop.call_later, _REST_AFTER_FAILED_PULL, self._resume
            )

    def _resume(self) -> None:
        with self._lock:
            self._resting = False
            self._advance()

    def _accept(self, pulled: PullResponse) -> None:
        for each in pulled.deliveries:
            delivery = self._waiting[each.receipt] = Delivery(each)
            self._waiting_bytes += len(delivery.body)
            # One that seems to arrive expired shows only that the clocks differ.
            if each.expires_at_ms and each.expires_at_ms > clock.now_ms():
                self._expiries_ms[each.receipt] = each.expires_at_ms
        if pulled.damaged:
            commands.report_damage(self._template.topic, pulled.damaged)
            self._settle(commands.retry([each.receipt for each in pulled.damaged]))

    def _remove_waiting(self, receipt: str) -> Delivery:
        delivery = self._waiting.pop(receipt)
        self._waiting_bytes -= len(delivery.body)
        self._expiries_ms.pop(receipt, None)
        return delivery

    def _settle(self, request: Request) -> None:
        is_ack = request.command.HasField("ack")

        def on_reply(reply: Future[Reply]) -> None:
            self._unsettled -= 1
            if is_ack:
                self._acking = False
            error = reply.exception() or commands.first_refusal(reply.result())
            # A message that was to be given back and has gone elsewhere is where it should be.
            if error and (is_ack or not isinstance(error, LeaseLostError)):
                self._report("a message may come again", error)

        self._unsettled += 1
        self._submit(request, on_reply)

    def _keep_renewing(self) -> None:
        with self._lock:
            if self.settled.done():
                return
            period = self._template.lease_ms / 1000 / _RENEWALS_PER_LEASE
            self._loop.call_later(period, self._keep_renewing)
            self._renew_leases()

    def _renew_leases(self) -> None:
        # While the broker is away, renewals do not pile up.
        if not self._renewals:
            for batch in _batches([*self._running - self._lost, *self._waiting]):
                self._renew(batch)

    def _renew(self, receipts: Sequence[str]) -> None:
        def on_reply(reply: Future[Reply]) -> None:
            self._renewals -= 1
            if error := reply.exception():
                self._report("leases could not be renewed", error)
                return
            for refused in reply.result().extend.refusals:
                receipt = receipts[refused.index]
                if receipt in self._waiting:
                    self._remove_waiting(receipt)
                elif receipt in self._running:
                    self._lost.add(receipt)
                    self._report("a handler has lost its lease", refused.error.message)

        self._renewals += 1
        lease_ms, tied = self._template.lease_ms, self._template.return_on_disconnect
        request = commands.extend(receipts, lease_ms, return_on_disconnect=tied)
        self._submit(request, on_reply)

    def _submit(self, request: Request, on_reply: Callable[[Future[Reply]], None]) -> None:
        self._await(request.reply, on_reply)
        self._session.submit(request)

    def _await(self, pending: Future[Reply], on_reply: Callable[[Future[Reply]], None]) -> None:
        def locked(reply: Future[Reply]) -> None:
            with self._lock:
                on_reply(reply)
                self._advance()

        pending.add_done_callback(locked)

    def _report(self, what: str, cause: object) -> None:
        log.warning("%s on %s: %s: %r", self._template.group, self._template.topic, what, cause)


def _batches(receipts: Sequence[str]) -> Iterator[Sequence[str]]:
    for first in range(0, len(receipts), limits.PULL_MESSAGES):
        yield receipts[first : first + limits.PULL_MESSAGES]
