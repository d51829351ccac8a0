"""A subscription's claim on an exclusive or temporary group."""

import secrets
import threading
from concurrent.futures import Future

from escrow._base import limits
from escrow._session.requests import AtClose, Request
from escrow._session.session import Session
from escrow.errors import InUseError, NotDoneError, NotFoundError
from escrow.v1.attach_pb2 import AttachRequest, DetachRequest
from escrow.v1.broker_pb2 import Command, Reply


def temporary_topic() -> str:
    """A new name for a topic, as for the replies to a request.

    `subscribe` makes the topic, which then lives as a `temporary` group does. Whoever knows the
    name may send to it, and only that subscription receives.
    """
    return limits.TEMPORARY_PREFIX + secrets.token_hex(16)


class Attachment:
    """Thread-safe. It repeats the claim first on each new stream."""

    def __init__(self, session: Session, claim: AttachRequest) -> None:
        self.lost: Future[NotDoneError] = Future()
        """Done once the broker has refused the claim for good."""
        self._session = session
        self._claim = claim
        self._lock = threading.Lock()
        self._latest: Request | None = None
        self._granted = False
        self._released = False
        session.watch(self._on_stream)

    def attach(self) -> Request:
        """Sends the claim, unless that is on its way."""
        with self._lock:
            if not self._latest or (self._latest.reply.done() and not self._released):
                command = Command(attach=self._claim)
                # A repeat must not make a group that has ended anew.
                command.attach.resume = self._granted
                self._latest = Request(command, at_close=AtClose.DROP, first=True)
                self._latest.reply.add_done_callback(self._on_reply)
                self._session.submit(self._latest)
            return self._latest

    def release(self) -> Future[Reply] | None:
        """Gives the claim up, once. If that fails or there is no stream, the linger does it."""
        self._session.unwatch(self._on_stream)
        with self._lock:
            if self._released:
                return None
            self._released = True
            if self._latest:
                self._session.cancel(self._latest)
        if not self._session.established:
            return None
        claim = self._claim
        detach = DetachRequest(owner=claim.owner, group=claim.group, topic=claim.topic)
        request = Request(Command(detach=detach), at_close=AtClose.WAIT_IF_CONNECTED)
        return self._session.submit(request)

    def _on_stream(self, connected: bool) -> None:
        if connected:
            self.attach()

    def _on_reply(self, reply: Future[Reply]) -> None:
        error, group = reply.exception(), self._claim.group
        if not error:
            self._granted = True
        elif isinstance(error, InUseError):
            self._lose(error, f"another consumer has the group {group}")
        elif isinstance(error, NotFoundError) and self._granted:
            gone = "is gone with its messages, as a temporary one is after its linger"
            self._lose(error, f"the group {group} {gone}")

    def _lose(self, refusal: NotDoneError, why: str) -> None:
        loss = type(refusal)(f"{why}: {refusal}")
        loss.code = refusal.code
        if not self.lost.done():
            self.lost.set_result(loss)
