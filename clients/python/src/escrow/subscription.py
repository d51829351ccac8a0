"""Handlers that the library feeds with a topic's messages."""

import copy
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar

from escrow._base import limits
from escrow._base.closing import AsyncResource, BlockingResource, Resource
from escrow._base.limits import Duration
from escrow._base.process import log
from escrow._base.runtime import blocking
from escrow._consuming import commands
from escrow._consuming.feed import Feed
from escrow._session.client import CLOSE_TIMEOUT
from escrow._session.requests import Request
from escrow.errors import InvalidArgumentError
from escrow.messages import Delivery

_SIGNAL_POLL = 0.1

_handling: ContextVar["BaseSubscription | None"] = ContextVar("escrow_handling", default=None)


class Retry(Exception):  # noqa: N818
    """Raise it in a handler to get the message again, after `delay` or the group's back-off.

    Operators see `reason`, or else the exception that it is raised from.
    """

    def __init__(self, delay: Duration | None = None, reason: str = "") -> None:
        super().__init__(delay, reason)
        self.reason = reason
        self.delay = None if delay is None else limits.seconds("delay", delay, 0, limits.LEASE)


class Reject(Exception):  # noqa: N818
    """Raise it in a handler if no retry can help. The message becomes a dead letter.

    Operators see its text, or else the exception that it is raised from.
    """


def _reason(wish: Retry | Reject, text: object) -> commands.Reason:
    return str(text) or wish.__cause__ or wish.__context__ or ""


class BaseSubscription(Resource):
    def __init__(self, feed: Feed, handler: Callable[[Delivery], object], workers: int) -> None:
        self._feed = feed
        self._handler = handler
        self._process = os.getpid()
        self._workers = [self._runtime.spawn("handler", self._work()) for _ in range(workers)]

    def stop(self) -> None:
        """Begins to close, and does not wait. A handler or a signal handler may call it."""
        self._feed.stop_soon()

    async def _open(self) -> None: ...

    async def _wait(self) -> None:
        """Waits until something stops the subscription, and then closes it.

        If it has lost a temporary or exclusive group, this raises `NotFoundError` or `InUseError`.
        """
        self._refuse_own_handler()
        await self._until_stopped()
        await self._finish()

    async def _serve(self) -> None:
        """As `wait`, and SIGINT or SIGTERM stops it. Only the main thread may call this."""
        previous = {
            number: signal.signal(number, lambda *_: self.stop())
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            await self._until_stopped()
        finally:
            # So a second signal interrupts a handler that hangs.
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
        await self._finish()

    async def _finish(self) -> None:
        await self._close()
        if self._feed.loss:
            raise copy.copy(self._feed.loss)

    async def _until_stopped(self) -> None:
        # Python runs a signal's handler once the main thread wakes. A signal that reaches another
        # thread, or comes just as a wait begins, does not wake it.
        while not self._feed.stopped.done():
            await self._runtime.sleep(_SIGNAL_POLL)

    async def _close(self, timeout: Duration = CLOSE_TIMEOUT) -> None:
        """Gives back what it has fetched ahead, and waits for running handlers however long.

        The broker then has `timeout` to confirm their acks.
        """
        patience = limits.seconds("timeout", timeout, 0, limits.DAY)
        if os.getpid() != self._process:  # A child that leaves the `with` block has no workers.
            return
        self._refuse_own_handler()
        self._feed.stop()
        for worker in self._workers:
            await self._runtime.wait(worker)
        try:
            await self._runtime.wait(self._feed.settled, patience)
        except TimeoutError:
            log.warning("the broker did not confirm the last acks, so messages may come again")

    def _refuse_own_handler(self) -> None:
        if _handling.get() is self:
            raise InvalidArgumentError("a handler cannot wait for its subscription; call stop()")

    async def _work(self) -> None:
        _handling.set(self)
        while True:
            taken = self._feed.take()
            try:
                delivery = await self._runtime.wait(taken)
                if delivery is None:
                    return
                began = time.monotonic()
                nack = await self._handle(delivery)
            except BaseException:
                self._feed.stop()
                taken.add_done_callback(self._give_back)
                raise
            self._feed.finish(delivery, nack, time.monotonic() - began)

    async def _handle(self, delivery: Delivery) -> Request | None:
        try:
            with delivery.traced():
                await self._runtime.call(self._handler, delivery)
        except Retry as wish:
            return commands.retry([delivery.receipt], wish.delay, _reason(wish, wish.reason))
        except Reject as wish:
            return commands.reject([delivery.receipt], _reason(wish, wish))
        except BaseException as error:
            if self._runtime.is_stopping(error):
                raise
            log.exception(
                "message %s on %s failed, and will be retried", delivery.id, delivery.topic
            )
            return commands.retry([delivery.receipt], reason=error)
        return None

    def _give_back(self, taken: Future[Delivery | None]) -> None:
        if delivery := taken.result():
            self._feed.finish(delivery, commands.give_back([delivery.receipt]))


class Subscription(BaseSubscription, BlockingResource):
    """Runs its handler on threads until it, or its consumer, is closed."""

    wait = blocking(BaseSubscription._wait)
    serve = blocking(BaseSubscription._serve)
    close = blocking(BaseSubscription._close)


class AsyncSubscription(BaseSubscription, AsyncResource):
    """Runs its handler in tasks until it, or its consumer, is closed."""

    wait = BaseSubscription._wait
    serve = BaseSubscription._serve
    close = BaseSubscription._close
