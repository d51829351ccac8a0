"""A producer's session, and the ids that make its requests safe to repeat."""

import copy
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress

from escrow._base.runtime import Runtime
from escrow._producing.buffer import SendBuffer
from escrow._producing.checks import MAX_IN_FLIGHT, Checks, Judge, OnCheck, outcome_of
from escrow._session.requests import AtClose, Request
from escrow._session.session import Hooks, Session
from escrow._session.settings import Settings
from escrow.errors import ClosedError, UnavailableError
from escrow.v1.broker_pb2 import Command, Reply
from escrow.v1.producer_pb2 import AnswerRequest, Check

_REGISTRATION_POLL = 0.02


class Link(Hooks):
    def __init__(self, settings: Settings, group: str, on_check: OnCheck | None) -> None:
        self.group = group
        self.checks = Checks(on_check, self._send_answer)
        self.buffer = SendBuffer()
        self.registered = False
        self._lock = threading.Lock()
        # Until the broker gives one, a guard makes ids for its outbox from this.
        self._provisional_id = self._producer_id = secrets.token_hex(8)
        self._sequence = 0
        self._closed = False
        self.session = Session(settings, self)
        self.session.start()

    def deadline(self) -> float:
        return time.monotonic() + self.session.settings.request_timeout

    async def await_registration(self, runtime: Runtime, deadline: float) -> None:
        with suppress(TimeoutError):
            await runtime.wait(self.session.first_round, deadline - time.monotonic())
        while not self.registered:
            if self._closed:
                raise ClosedError("the client has been closed")
            if denial := self.session.denial:
                raise copy.copy(denial)
            if time.monotonic() >= deadline:
                raise UnavailableError(
                    f"no broker answers ({self.session.trouble}); it is safe to try again"
                )
            await runtime.sleep(_REGISTRATION_POLL)

    def next_id(self) -> str:
        with self._lock:
            self._sequence += 1
            return f"{self._producer_id}-{self._sequence}"

    def is_provisional(self, id: str) -> bool:
        return id.startswith(self._provisional_id)

    def submit_reserved(
        self, command: Command, size: int, at_close: AtClose = AtClose.WAIT
    ) -> Future[Reply]:
        """Sends a command for which room has been reserved in the buffer."""
        request = Request(command, size, at_close=at_close)
        request.reply.add_done_callback(lambda _: self.buffer.release(size))
        return self.session.submit(request)

    def decide(
        self, id: str, *, commit: bool, at_close: AtClose = AtClose.WAIT_IF_CONNECTED
    ) -> Future[Reply]:
        command = Command()
        command.decide.id = id
        command.decide.outcome = outcome_of(commit)
        return self.session.submit(Request(command, at_close=at_close))

    def abandon(self, id: str) -> None:
        """Rolls back, also what was never sent: the broker tracks only 1,024 gaps in a sequence."""
        if not self.is_provisional(id):
            self.decide(id, commit=False)

    def find_undecided(self, ids: Iterable[str] = ()) -> Future[Reply]:
        command = Command()
        command.find_undecided.SetInParent()
        command.find_undecided.ids.extend(ids)
        return self.session.submit(Request(command, command.ByteSize(), at_close=AtClose.DROP))

    def add_guard(self, database_id: str, guard: Judge) -> None:
        self.checks.add_guard(database_id, guard)
        self.session.repeat_handshake()

    def remove_guard(self, database_id: str) -> None:
        self.checks.remove_guard(database_id)
        self.session.repeat_handshake()

    def close(self, timeout: float) -> None:
        self._closed = True
        self.checks.close()
        self.session.close(timeout).result()

    def handshake(self) -> Command:
        command = Command()
        register = command.register_producer
        register.group = self.group
        register.client_name = f"{socket.gethostname()[:100]}:{os.getpid()}"
        register.scope.CopyFrom(self.checks.scope())
        if register.scope.guards or register.scope.unguarded:
            register.max_checks_in_flight = MAX_IN_FLIGHT
        if self.registered:
            register.producer_id = self._producer_id
        return command

    def on_handshake(self, reply: Reply) -> None:
        with self._lock:
            if reply.register_producer.producer_id != self._producer_id:
                self._producer_id, self._sequence = reply.register_producer.producer_id, 0
            self.registered = True

    def on_check(self, check: Check) -> None:
        self.checks.take(check)

    def _send_answer(self, answer: AnswerRequest) -> None:
        self.session.submit(Request(Command(answer=answer), at_close=AtClose.WAIT_IF_CONNECTED))
