"""A client's link to its broker: one stream, which the I/O loop keeps open."""

import asyncio
import copy
import itertools
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from escrow._base.process import io_loop, log
from escrow._session.requests import HANDSHAKE_ID, Finished, Request, RequestTable, refusal
from escrow._session.settings import Address, Settings
from escrow._session.stream import Stream, open_stream
from escrow.errors import AccessDeniedError, ClosedError, EscrowError, InvalidArgumentError
from escrow.v1.broker_pb2 import CancelRequest, ClientFrame, Command, Reply, ServerFrame
from escrow.v1.producer_pb2 import Check


class Hooks:
    """What a session asks of its owner, on the I/O loop. As they are, they suit a consumer."""

    def handshake(self) -> Command:
        """The first command of each stream. Nothing else is sent before it has succeeded."""
        # Cancelling nothing is the cheapest proof that a broker is listening.
        return Command(cancel=CancelRequest())

    def on_handshake(self, reply: Reply) -> None: ...

    def on_check(self, check: Check) -> None: ...


class Session:
    """Thread-safe. Replies are announced on the I/O loop, with no lock held."""

    def __init__(self, settings: Settings, hooks: Hooks) -> None:
        self.settings = settings
        self.established = False
        self.trouble = "not connected yet"
        """Why there is no stream. Empty while there is one."""
        self.denial: EscrowError | None = None
        """Why a broker has turned the client away since its last stream."""
        self.first_round: Future[None] = Future()
        """Done once an address has answered, or each has been tried."""
        self._hooks = hooks
        self._loop = io_loop.get()
        self._closed: Future[None] = Future()

        self._lock = threading.Lock()
        self._requests = RequestTable(settings.request_timeout)
        self._watchers: set[Callable[[bool], None]] = set()
        self._step_due = False
        self._handshake_due = False
        self._close_by = math.inf
        self._ended = False

        # The I/O loop's own.
        self._writable = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._dialer: asyncio.Task[None]

    def start(self) -> None:
        def dial() -> None:
            self._dialer = asyncio.create_task(self._dial())
            self._dialer.add_done_callback(self._on_dialer_ended)

        self._loop.call_soon_threadsafe(dial)

    def submit(self, request: Request) -> Future[Reply]:
        with self._lock:
            closed = self._ended or (request.wait > 0 and self._close_by != math.inf)
            if not closed:
                self._requests.add(request, time.monotonic())
        if closed:
            request.reply.set_exception(ClosedError("the client has been closed"))
        else:
            self._wake()
        return request.reply

    def cancel(self, pull: Request) -> None:
        """Ends a waiting pull early. It still gets its reply."""
        with self._lock:
            self._requests.cancel(pull, time.monotonic())
        self._wake()

    def watch(self, watcher: Callable[[bool], None]) -> None:
        """Tells it False when a stream ends, and True when one is about to carry requests."""
        with self._lock:
            self._watchers.add(watcher)

    def unwatch(self, watcher: Callable[[bool], None]) -> None:
        with self._lock:
            self._watchers.discard(watcher)

    def repeat_handshake(self) -> None:
        with self._lock:
            self._handshake_due = True
        self._wake()

    def close(self, timeout: float) -> Future[None]:
        """Ends waiting pulls, and gives the other requests `timeout` to finish."""
        with self._lock:
            now = time.monotonic()
            self._close_by = min(self._close_by, now + timeout)
            self._requests.cancel_waiting_pulls(now)
        self._wake()
        return self._closed

    def _wake(self) -> None:
        if not self._step_due:
            self._step_due = True
            self._loop.call_soon_threadsafe(self._step)

    def _step(self) -> None:
        """Does what is due, and sets the timer for what comes next."""
        self._step_due = False
        if self._ended:
            return
        now = time.monotonic()
        with self._lock:
            requests = self._requests
            finished = requests.tick(now, self.trouble)
            if self._close_by != math.inf and (
                now >= self._close_by or not requests.holds_up_close(connected=self.established)
            ):
                self._ended = True
                finished += requests.fail_all(lambda: ClosedError("the client was closed"))
                self._dialer.cancel()
            due = math.inf if self._ended else min(requests.next_tick, self._close_by)
        _announce(finished)
        self._writable.set()
        if due < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_later(due - now, self._on_timer), due

    def _on_timer(self) -> None:
        self._timer_at = math.inf
        self._step()

    def _on_dialer_ended(self, dialer: asyncio.Task[None]) -> None:
        self.established = False
        if not self.first_round.done():
            self.first_round.set_result(None)
        self._closed.set_result(None)

    async def _dial(self) -> None:
        addresses = self.settings.addresses
        # The last word of each address, so that a dead node hides no other's reason.
        causes: deque[str] = deque(maxlen=len(addresses))
        denial: EscrowError | None = None
        failures = 0
        for address in itertools.cycle(addresses):
            try:
                # In a task of its own, since grpclib ends a stream by cancelling its tasks.
                await asyncio.create_task(self._converse(address))
            except Exception as error:
                if self._ended:
                    return
                if self.established:
                    causes.clear()
                    failures, denial = -1, None
                    self.established = False
                    with self._lock:
                        self._requests.stream_ended(time.monotonic())
                    self._tell_watchers()
                if isinstance(error, AccessDeniedError | InvalidArgumentError):
                    denial = error
                causes.append(f"{address}: {str(error) or 'no answer in time'}")
                self.trouble = "; ".join(causes)
                self._step()
            failures += 1
            rounds, rest = divmod(failures, len(addresses))
            if rest == 0:
                if rounds:
                    self._end_failed_round(denial, is_first=rounds == 1)
                    denial = None
                # From 10 ms to 640 ms, less a random part so that clients do not return in step.
                await asyncio.sleep(0.01 * 2 ** min(rounds, 6) * random.uniform(0.5, 1))

    def _end_failed_round(self, denial: EscrowError | None, *, is_first: bool) -> None:
        self.denial = denial
        if denial:
            # Dialling goes on, so the client recovers if its key is restored.
            with self._lock:
                finished = self._requests.fail_all(lambda: copy.copy(denial))
            _announce(finished)
        elif is_first:
            log.warning("no broker answers, so the client keeps trying: %r", self.trouble)
        if not self.first_round.done():
            self.first_round.set_result(None)

    async def _converse(self, address: Address) -> None:
        """Uses one stream until it fails, which is the only way in which this ends."""
        async with (
            asyncio.timeout(self.settings.connect_timeout) as patience,
            open_stream(self.settings, address) as stream,
        ):
            await stream.send(self._handshake_frame())
            while not self.established:
                self._receive(await stream.receive())
            patience.reschedule(None)
            self._tell_watchers()
            jobs = [self._read(stream), self._write(stream), stream.watch()]
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                endings = await asyncio.gather(*tasks, return_exceptions=True)
            failures = (ending for ending in endings if isinstance(ending, Exception))
            raise next(failures, ConnectionError("the stream has ended"))

    def _tell_watchers(self) -> None:
        with self._lock:
            watchers = list(self._watchers)
        for watcher in watchers:
            watcher(self.established)

    def _handshake_frame(self) -> ClientFrame:
        with self._lock:
            self._handshake_due = False
        command = self._hooks.handshake()
        command.request_id = HANDSHAKE_ID
        return ClientFrame(commands=[command])

    async def _write(self, stream: Stream) -> None:
        while True:
            self._writable.clear()
            if self._handshake_due:
                await stream.send(self._handshake_frame())
            with self._lock:
                frame = self._requests.take_frame()
            if frame:
                await stream.send(frame)
            else:
                await self._writable.wait()

    async def _read(self, stream: Stream) -> None:
        while True:
            self._receive(await stream.receive())

    def _receive(self, frame: ServerFrame) -> None:
        finished: Finished = []
        handshake = None
        now = time.monotonic()
        with self._lock:
            for reply in frame.replies:
                if reply.request_id == HANDSHAKE_ID:
                    handshake = reply
                else:
                    self._requests.answer(reply, now, finished)
        _announce(finished)
        if handshake:
            self._take_handshake(handshake)
        for check in frame.checks:
            self._hooks.on_check(check)
        self._step()

    def _take_handshake(self, reply: Reply) -> None:
        if reply.HasField("error"):
            raise refusal(reply.error)
        self._hooks.on_handshake(reply)
        self.established, self.trouble, self.denial = True, "", None
        if not self.first_round.done():
            self.first_round.set_result(None)


def _announce(finished: Finished) -> None:
    for request, result in finished:
        if isinstance(result, EscrowError):
            request.reply.set_exception(result)
        else:
            request.reply.set_result(result)
