"""The thread that empties the outbox, and finds out whether the broker is away."""

import threading
import time
from concurrent.futures import Future, wait
from datetime import UTC, datetime, timedelta

from escrow._base.process import in_thread, log
from escrow._guarding.drain_round import DrainRound, await_unless, is_broker_away
from escrow._guarding.outbox import SILENCE, Outbox
from escrow._guarding.outbox_table import Backlog
from escrow._guarding.table import GuardTable
from escrow._producing.link import Link
from escrow.v1.broker_pb2 import Reply

# Another instance may have written to the outbox, and died.
_POLL_PERIOD = 1.0
# A backlog that cannot be sent takes at most a fifth of a connection's time.
_REST_FACTOR = 4
_LONGEST_REST = 29.0
_LONG_WAIT = timedelta(minutes=1)


class Drainer:
    def __init__(
        self, link: Link, table: GuardTable, outbox: Outbox, prepare_timeout: float
    ) -> None:
        self._link = link
        self._table = table
        self._outbox = outbox
        self._prepare_timeout = prepare_timeout
        self._woken = threading.Event()
        self._stopped: Future[None] = Future()
        self._ping: Future[Reply] | None = None
        self._ping_due = 0.0
        self._rest_without_table = 0.5
        self._reported = ""
        self._has_reported_age = False
        self._thread = in_thread("drainer", self._serve)

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._stopped.set_result(None)
        self.wake()
        self._thread.result()

    def _serve(self) -> None:
        while not self._stopped.done():
            self._woken.clear()
            try:
                rest = self._drain()
            except Exception as error:
                self._report(error)
                rest = _POLL_PERIOD
            if rest is not None and not wait([self._stopped], min(rest, _LONGEST_REST)).done:
                self._woken.wait(_POLL_PERIOD)

    def _drain(self) -> float | None:
        """Runs a round. Returns how long to rest, or None if it has sent something."""
        began = time.monotonic()
        backlog, last_seq = self._outbox.count()
        work = time.monotonic() - began
        if not self._outbox.exists:
            # Each look leaves an error in the database's log.
            self._rest_without_table = min(2 * self._rest_without_table, _LONGEST_REST)
            return self._rest_without_table
        self._report_age(backlog)
        if not backlog.messages and not self._outbox.away:
            self._ping, self._reported = None, ""
            return _REST_FACTOR * work
        op_offset = self._ask_broker()
        if op_offset is None or not backlog.messages:
            return _REST_FACTOR * work

        began = time.monotonic()
        current = DrainRound(self._link, self._table, self._outbox, op_offset, self._stopped)
        try:
            current.run(last_seq)
        except Exception as error:
            self._report(error)
            if is_broker_away(error):  # The time went on waiting for it.
                began = time.monotonic()
        return None if current.has_sent else _REST_FACTOR * (work + time.monotonic() - began)

    def _ask_broker(self) -> int | None:
        """Notes whether the broker answers in time, and returns its `op_offset` if it answers."""
        if not self._ping:
            self._ping = self._link.find_undecided()
            self._ping_due = time.monotonic() + self._prepare_timeout
        ping = self._ping
        answered = await_unless(self._stopped, ping, _POLL_PERIOD)
        is_late = time.monotonic() > self._ping_due
        if not answered:
            if is_late:
                self._outbox.away = True
            return None
        self._ping = None
        error = ping.exception()
        if not is_late:
            self._outbox.away = isinstance(error, SILENCE)
        if error:
            self._report(error)
            return None
        if is_late:  # The next ping shows whether the broker is slow or has just come back.
            self.wake()
        return ping.result().find_undecided.op_offset

    def _report_age(self, backlog: Backlog) -> None:
        if not backlog.oldest:
            self._has_reported_age = False
        elif not self._has_reported_age and datetime.now(UTC) - backlog.oldest > _LONG_WAIT:
            self._has_reported_age = True
            trouble = self._link.session.trouble
            log.warning(
                "messages have waited in %s for over a minute%s",
                self._table.outbox.name,
                f", and no broker answers: {trouble!r}" if trouble else "",
            )

    def _report(self, error: BaseException) -> None:
        # An outage of the broker is what the outbox is for, and the session reports it.
        if not is_broker_away(error) and str(error) != self._reported:
            self._reported = str(error)
            log.warning(
                "the guard cannot send what waits in %s: %r", self._table.outbox.name, error
            )
