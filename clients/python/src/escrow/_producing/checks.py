"""Answering the broker's check-backs, each on a thread of its own."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from escrow._base import clock
from escrow._base.process import in_thread
from escrow.errors import InvalidArgumentError
from escrow.messages import StoredMessage
from escrow.v1 import producer_pb2, types_pb2

MAX_IN_FLIGHT = 8
_DETAIL_BYTES = 256


@dataclass(frozen=True)
class Check:
    """The broker's question about a half whose sender has gone silent."""

    id: str
    attempt: int
    prepared_at: datetime
    messages: list[StoredMessage]
    """The first ones, as far as they fit in 1 MiB."""


OnCheck = Callable[[Check], bool | None]
"""Says whether the work has committed, or None if that is not known yet."""


class Verdict(NamedTuple):
    committed: bool | None
    why_unknown: str = ""


class Judge(Protocol):
    """A guard, as its producer sees it."""

    def answer(self, id: str, prepared_at_ms: int) -> Verdict: ...

    def close(self) -> None: ...


def outcome_of(committed: bool | None) -> types_pb2.Outcome:
    if committed is None:
        return types_pb2.OUTCOME_UNSPECIFIED
    return types_pb2.OUTCOME_COMMIT if committed else types_pb2.OUTCOME_ROLLBACK


class Checks:
    def __init__(
        self, on_check: OnCheck | None, send: Callable[[producer_pb2.AnswerRequest], object]
    ) -> None:
        self.running = weakref.WeakValueDictionary[str, object]()
        """The halves whose work may still be under way in this process, by id."""
        self._on_check = on_check
        self._send = send
        self._lock = threading.Lock()
        self._guards: dict[str, Judge] = {}
        self._unanswered: dict[str, Future[None]] = {}
        self._closed = False

    def add_guard(self, database_id: str, guard: Judge) -> None:
        with self._lock:
            if self._guards.setdefault(database_id, guard) is not guard:
                raise InvalidArgumentError(
                    "the producer has a guard on this database already; share that one"
                )

    def remove_guard(self, database_id: str) -> None:
        with self._lock:
            del self._guards[database_id]

    def scope(self) -> producer_pb2.RegisterRequest.Scope:
        with self._lock:
            return producer_pb2.RegisterRequest.Scope(
                guards=list(self._guards), unguarded=self._on_check is not None
            )

    def take(self, check: producer_pb2.Check) -> None:
        if check.id in self.running:
            self._answer(check.id, Verdict(None, "its work is still running"), running=True)
            return
        with self._lock:
            # The answer to the earlier check will serve for this one too.
            if check.id in self._unanswered:
                return
            # The broker asks for more only after it has given up on some answers.
            if not self._closed and len(self._unanswered) < 2 * MAX_IN_FLIGHT:
                self._unanswered[check.id] = in_thread("check", lambda: self._serve(check))
                return
        self._answer(check.id, Verdict(None, "the producer is busy with other checks, or closing"))

    def close(self) -> None:
        """Waits for the checks that are being answered, and closes the guards."""
        with self._lock:
            self._closed = True
            threads, guards = list(self._unanswered.values()), list(self._guards.values())
        for thread in threads:
            thread.result()
        for guard in guards:
            guard.close()

    def _serve(self, check: producer_pb2.Check) -> None:
        try:
            verdict = self._judge(check)
        except BaseException as error:
            verdict = Verdict(None, f"the check failed: {error!r}")
        # Under one lock, or the check that this answer prompts might go unanswered.
        with self._lock:
            del self._unanswered[check.id]
            self._answer(check.id, verdict)

    def _judge(self, check: producer_pb2.Check) -> Verdict:
        database_id = check.messages[0].guard if check.messages else ""
        if database_id:
            # Never `on_check`, which would find no trace of the work and roll it back.
            if guard := self._guards.get(database_id):
                return guard.answer(check.id, check.prepared_at_ms)
            return Verdict(None, f"wrong database: the producer has no guard on {database_id}")
        if not self._on_check:
            return Verdict(None, "it was not sent through a guard, and there is no on_check")
        messages = [StoredMessage(message) for message in check.messages]
        committed = self._on_check(
            Check(check.id, check.attempt, clock.from_ms(check.prepared_at_ms), messages)
        )
        if isinstance(committed, bool):
            return Verdict(committed)
        return Verdict(None, f"on_check returned {type(committed).__name__}, not True or False")

    def _answer(self, id: str, verdict: Verdict, *, running: bool = False) -> None:
        detail = verdict.why_unknown.encode(errors="replace")[:_DETAIL_BYTES]
        self._send(
            producer_pb2.AnswerRequest(
                id=id,
                outcome=outcome_of(verdict.committed),
                detail=detail.decode(errors="ignore"),
                running=running,
            )
        )
