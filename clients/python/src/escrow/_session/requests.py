"""A session's unanswered requests: what to send next, what to repeat, and what a failure proves.

It has no thread, socket or clock.
"""

import enum
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from escrow import errors
from escrow.errors import ClosedError, EscrowError, OutcomeUnknownError, UnavailableError
from escrow.v1.broker_pb2 import CancelRequest, ClientFrame, Command, Reply
from escrow.v1.types_pb2 import Error

HANDSHAKE_ID = 1

# Small enough that the client, the broker and its disk can each work on another.
_FRAME_BYTES = 256 << 10
_FRAME_COMMANDS = 512
# Finding what is overdue takes a pass over all requests, so it is done no more often than this.
_EXPIRY_STEP = 0.02
_FIRST_PAUSE = 0.005
_PAUSE_DOUBLINGS = 6

_REFUSALS: dict[int, type[errors.NotDoneError]] = {
    Error.INVALID_ARGUMENT: errors.InvalidArgumentError,
    Error.INVALID_FILTER: errors.InvalidArgumentError,
    Error.TOO_LARGE: errors.InvalidArgumentError,
    Error.CONFLICT: errors.ConflictError,
    Error.LEASE_LOST: errors.LeaseLostError,
    Error.IN_USE: errors.InUseError,
    Error.TOPIC_NOT_FOUND: errors.NotFoundError,
    Error.GROUP_NOT_FOUND: errors.NotFoundError,
    Error.TOO_LATE: errors.TooLateError,
    Error.UNAUTHENTICATED: errors.AccessDeniedError,
    Error.PERMISSION_DENIED: errors.AccessDeniedError,
}
# These show that the earlier tries had no effect either.
_FINAL_REFUSALS = {Error.CONFLICT, Error.FENCED, Error.INVALID_ARGUMENT, Error.TOO_LARGE}


def refusal(error: Error) -> errors.NotDoneError:
    refused = _REFUSALS.get(error.code, errors.NotDoneError)(error.message)
    refused.code = Error.Code.Name(error.code) if error.code in Error.Code.values() else "OTHER"
    return refused


def refused_repeat(why: str) -> OutcomeUnknownError:
    return OutcomeUnknownError(
        f"the reply to an earlier try was lost, and the repeat was refused: {why}"
    )


class AtClose(enum.Enum):
    """What closing does about an unanswered request."""

    WAIT = enum.auto()
    WAIT_IF_CONNECTED = enum.auto()
    """A check-back makes up for its loss."""
    DROP = enum.auto()
    """Nobody needs its answer any more."""


@dataclass(slots=True, eq=False)
class Request:
    command: Command
    size: int = 0
    """Roughly, in bytes."""
    wait: float = 0
    """How long the broker may sit on it, on top of the time-out."""
    at_close: AtClose = AtClose.WAIT
    first: bool = False
    """It goes ahead of those that wait to be sent, as when a pull depends on it."""
    reply: Future[Reply] = field(default_factory=Future)

    id: int = field(default=0, init=False)
    kind: str = field(default="", init=False)
    deadline: float = field(default=0, init=False)
    after: int = field(default=0, init=False)
    in_flight: bool = field(default=False, init=False)
    """The current stream has it, and has not answered."""
    maybe_applied: bool = field(default=False, init=False)
    """An earlier stream had it, and never answered."""
    cancelled: bool = field(default=False, init=False)
    deferrals: int = field(default=0, init=False)

    @property
    def starts_work(self) -> bool:
        """Such requests keep their order, and give way to all others."""
        return self.kind in ("send", "prepare")

    @property
    def in_doubt(self) -> bool:
        return self.in_flight or self.maybe_applied

    @property
    def leaves_nothing(self) -> bool:
        # A pull whose reply was lost has only taken leases, and an attach a claim. Both run out.
        return self.kind in ("pull", "read", "attach")

    @property
    def expiry(self) -> float:
        if self.in_flight:
            return self.deadline + self.wait
        return 0 if self.cancelled else self.deadline


Finished = list[tuple[Request, Reply | EscrowError]]
"""For the caller to announce outside its lock."""


class RequestTable:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._requests: dict[int, Request] = {}
        self._last_id = HANDSHAKE_ID
        self._last_starting = 0
        # Waiting to be sent. `_finishing` goes first.
        self._finishing: deque[Request] = deque()
        self._starting: deque[Request] = deque()
        self._next_expiry = math.inf
        # Until then, deferred requests are in no queue, and `_starting` waits behind them.
        self._resume_at = math.inf
        self._last_deferral = ""

    @property
    def next_tick(self) -> float:
        return min(self._next_expiry, self._resume_at)

    def holds_up_close(self, *, connected: bool) -> bool:
        awaited = {AtClose.WAIT, AtClose.WAIT_IF_CONNECTED} if connected else {AtClose.WAIT}
        return any(request.at_close in awaited for request in self._requests.values())

    def add(self, request: Request, now: float) -> None:
        self._last_id += 1
        request.id = request.command.request_id = self._last_id
        request.kind = request.command.WhichOneof("request") or ""
        request.deadline = now + self._timeout
        if request.starts_work:
            request.after, self._last_starting = self._last_starting, request.id
        self._requests[request.id] = request
        self._next_expiry = min(self._next_expiry, request.deadline)
        self._enqueue(request)

    def cancel(self, pull: Request, now: float) -> None:
        """Ends a pull early: through the broker if that has it, or else at the next tick."""
        if pull.id not in self._requests or pull.cancelled:
            return
        pull.cancelled = True
        if pull.in_flight:
            self.add(Request(Command(cancel=CancelRequest(request_id=pull.id))), now)
        else:
            self._next_expiry = now

    def cancel_waiting_pulls(self, now: float) -> None:
        for request in list(self._requests.values()):
            if request.wait:
                self.cancel(request, now)

    def take_frame(self) -> ClientFrame | None:
        """The next frame, whose requests now count as sent."""
        frame, size, count = ClientFrame(), 0, 0
        paused = self._resume_at != math.inf
        while queue := self._finishing or (None if paused else self._starting):
            request = queue[0]
            if count and (size + request.size > _FRAME_BYTES or count == _FRAME_COMMANDS):
                break
            queue.popleft()
            if request.cancelled:
                continue
            if request.starts_work:
                request.command.after = request.after if request.after in self._requests else 0
            request.in_flight = True
            frame.commands.append(request.command)
            size += request.size
            count += 1
        frame.alone = count == len(self._requests)
        return frame if count else None

    def answer(self, reply: Reply, now: float, finished: Finished) -> None:
        request = self._requests.get(reply.request_id)
        if request is None or not request.in_flight:
            return
        kind = reply.WhichOneof("response")
        if kind == "error" and reply.error.code == Error.RETRY_LATER:
            self._defer(request, reply.error, now)
            return
        del self._requests[request.id]
        finished.append((request, reply if kind == request.kind else _failure(request, reply)))

    def stream_ended(self, now: float) -> None:
        """Queues what the stream left unanswered again, in the first order."""
        for request in list(self._requests.values()):
            if request.kind == "cancel":  # It means nothing to another stream.
                del self._requests[request.id]
            elif request.in_flight:
                request.in_flight, request.maybe_applied = False, True
                if request.wait:
                    request.deadline = now + self._timeout
        self._next_expiry = now
        self._requeue()

    def tick(self, now: float, trouble: str) -> Finished:
        """Ends the pause after a RETRY_LATER, and fails what is overdue."""
        if now >= self._resume_at:
            self._requeue()
        if now < self._next_expiry:
            return []
        overdue = {id: request for id, request in self._requests.items() if request.expiry <= now}
        for id, request in overdue.items():
            del self._requests[id]
            if request.after in overdue:
                request.after = overdue[request.after].after
        if overdue:
            for request in self._requests.values():
                if request.after in overdue:
                    request.after = overdue[request.after].after
            if self._last_starting in overdue:
                self._last_starting = overdue[self._last_starting].after
            self._finishing = deque(each for each in self._finishing if each.id not in overdue)
            self._starting = deque(each for each in self._starting if each.id not in overdue)
        soonest = min((request.expiry for request in self._requests.values()), default=math.inf)
        self._next_expiry = max(soonest, now + _EXPIRY_STEP)
        return [(request, self._too_slow(request, trouble)) for request in overdue.values()]

    def fail_all(self, cause: Callable[[], EscrowError]) -> Finished:
        """No broker will take them. Those that one may have taken before are in doubt."""
        finished: Finished = []
        for request in self._requests.values():
            in_doubt = request.in_doubt and not request.leaves_nothing
            error = (
                OutcomeUnknownError(f"{cause()}, with a request unanswered")
                if in_doubt
                else cause()
            )
            finished.append((request, error))
        self._requests.clear()
        self._requeue()
        return finished

    def _enqueue(self, request: Request) -> None:
        if request.first:
            self._finishing.appendleft(request)
        else:
            (self._starting if request.starts_work else self._finishing).append(request)

    def _requeue(self) -> None:
        self._resume_at = math.inf
        self._finishing.clear()
        self._starting.clear()
        for request in self._requests.values():
            if not request.in_flight:
                self._enqueue(request)

    def _defer(self, request: Request, error: Error, now: float) -> None:
        pause = _FIRST_PAUSE * 2 ** min(request.deferrals, _PAUSE_DOUBLINGS)
        request.in_flight = False
        request.deferrals += 1
        self._resume_at = min(self._resume_at, now + pause)
        self._next_expiry = min(self._next_expiry, request.expiry)
        self._last_deferral = error.message

    def _too_slow(self, request: Request, trouble: str) -> EscrowError:
        if request.cancelled:
            return ClosedError("the pull was ended early")
        deferred = not request.in_flight and (request.deferrals or self._resume_at != math.inf)
        cause = trouble or (self._last_deferral if deferred else "the broker is too slow")
        within = f"within {self._timeout:g} s ({cause})"
        if request.in_doubt:
            return OutcomeUnknownError(
                f"the broker did not answer {within}; the request may have taken effect"
            )
        return UnavailableError(f"no broker took the request {within}; it is safe to try again")


def _failure(request: Request, reply: Reply) -> EscrowError:
    if not reply.HasField("error"):
        return OutcomeUnknownError("the broker's reply does not match the request")
    if (
        request.maybe_applied
        and not request.leaves_nothing
        and reply.error.code not in _FINAL_REFUSALS
    ):
        return refused_repeat(reply.error.message)
    return refusal(reply.error)
