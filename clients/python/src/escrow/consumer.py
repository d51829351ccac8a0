"""Receiving: subscriptions, leased pulls, and replay."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar, Unpack

from escrow._base import limits
from escrow._base.closing import AsyncResource, BlockingResource
from escrow._base.limits import Duration
from escrow._base.process import PerProcess
from escrow._base.runtime import blocking, run_blocking
from escrow._consuming import commands
from escrow._consuming.attachment import Attachment
from escrow._consuming.commands import FilterOptions, PullOptions, Reason, Start, SubscribeOptions
from escrow._consuming.feed import Feed
from escrow._session.client import Client
from escrow._session.requests import Request, refused_repeat
from escrow._session.session import Hooks, Session
from escrow._session.settings import ConnectionOptions, Settings
from escrow.errors import EscrowError, InvalidArgumentError, NotDoneError
from escrow.messages import Delivery
from escrow.subscription import AsyncSubscription, BaseSubscription, Subscription
from escrow.v1.broker_pb2 import Command, Reply
from escrow.v1.consumer_pb2 import PullRequest, PullResponse, ReadRequest

S = TypeVar("S", bound=BaseSubscription)

_MAX_CONCURRENCY = 1024


@dataclass(frozen=True)
class Page:
    """A part of a replay. The reader has caught up when `next_offset` is `end_offset`."""

    deliveries: list[Delivery]
    damaged_offsets: list[int]
    next_offset: int
    end_offset: int


def _receipts(deliveries: Sequence[Delivery]) -> list[str]:
    limits.check_count("the number of deliveries", len(deliveries), 1, limits.PULL_MESSAGES)
    return [delivery.receipt for delivery in deliveries]


class BaseConsumer(Client):
    def __init__(
        self, brokers: str | Sequence[str], group: str, **options: Unpack[ConnectionOptions]
    ) -> None:
        """Connects to `brokers`, which is HOST:PORT, or several of those for a cluster.

        The consumers of one `group` compete for a topic's messages. Each group gets them all.
        """
        self.group = limits.check_name("consumer group", group)
        settings = Settings(brokers, **options)

        def connect() -> Session:
            session = Session(settings, Hooks())
            session.start()
            return session

        self._sessions = PerProcess(connect)
        self._subscriptions = PerProcess(set[BaseSubscription])
        self._start()

    def _session(self) -> Session:
        self._check_open()
        return self._sessions.get()

    async def _shut_down(self, timeout: float) -> None:
        subscriptions = list(self._subscriptions.get())
        for subscription in subscriptions:
            subscription.stop()
        for subscription in subscriptions:
            await subscription._close(timeout)
        self._closed = True
        if session := self._sessions.peek():
            await self._runtime.wait(session.close(timeout))

    async def _subscribe(
        self,
        kind: type[S],
        topic: str,
        handler: Callable[[Delivery], object],
        concurrency: int,
        options: SubscribeOptions,
    ) -> S:
        limits.check_count("concurrency", concurrency, 1, _MAX_CONCURRENCY)
        template, claim = commands.subscription(self.group, topic, **options)
        session = self._session()
        attachment = None if claim is None else Attachment(session, claim)
        try:
            first = await self._begin(template, concurrency, attachment)
            self._check_open()
        except BaseException as error:
            # Or the caller's next try could find the group still taken.
            detached = attachment.release() if attachment else None
            if detached and isinstance(error, NotDoneError):
                with suppress(EscrowError):
                    await self._runtime.wait(detached)
            raise
        feed = Feed(session, template, concurrency, attachment)
        feed.start(first)
        subscription, subscriptions = kind(feed, handler, concurrency), self._subscriptions.get()
        subscriptions.add(subscription)
        feed.settled.add_done_callback(lambda _: subscriptions.discard(subscription))
        return subscription

    async def _begin(
        self, template: PullRequest, count: int, attachment: Attachment | None
    ) -> PullResponse | None:
        """A first pull shows a bad filter or a missing right, and fixes where the group starts."""
        session = self._session()
        await self._runtime.wait(session.first_round)
        if not session.established and not session.denial:
            return None
        if attachment:
            await self._runtime.wait(attachment.attach().reply)
        return await self._await_pull(commands.pull(template, count, 0))

    async def _pull(
        self,
        topic: str,
        *,
        max_messages: int = 32,
        wait: Duration = 20,
        **options: Unpack[PullOptions],
    ) -> list[Delivery]:
        """Leases messages, waiting up to `wait` for the first. Each returns unless it is acked."""
        request = commands.pull(
            commands.pull_template(self.group, topic, **options),
            limits.check_count("max_messages", max_messages, 1, limits.PULL_MESSAGES),
            limits.millis("wait", wait, 0, 5 * limits.MINUTE),
        )
        pulled = await self._await_pull(request)
        commands.report_damage(topic, pulled.damaged)
        return [Delivery(each) for each in pulled.deliveries]

    async def _await_pull(self, request: Request) -> PullResponse:
        session = self._session()

        def give_back(reply: Future[Reply]) -> None:
            if not reply.exception() and (unseen := reply.result().pull.deliveries):
                session.submit(commands.give_back([each.receipt for each in unseen]))

        try:
            return (await self._runtime.wait(session.submit(request))).pull
        except BaseException:
            session.cancel(request)
            request.reply.add_done_callback(give_back)
            raise

    async def _ack(self, *deliveries: Delivery) -> None:
        """Finishes messages: they never return to the group.

        If the broker refuses one, as with `LeaseLostError`, the others still take effect.
        """
        await self._settle(commands.ack, deliveries)

    async def _retry(
        self, *deliveries: Delivery, delay: Duration | None = None, reason: Reason = ""
    ) -> None:
        """Gives messages back, to come again after `delay` or the group's back-off."""
        await self._settle(lambda receipts: commands.retry(receipts, delay, reason), deliveries)

    async def _reject(self, *deliveries: Delivery, reason: Reason = "") -> None:
        """Makes messages dead letters."""
        await self._settle(lambda receipts: commands.reject(receipts, reason), deliveries)

    async def _extend(self, *deliveries: Delivery, lease: Duration) -> None:
        """Makes the messages' leases end `lease` from now."""
        lease_ms = limits.millis("lease", lease, 0.1, limits.LEASE)
        await self._settle(lambda receipts: commands.extend(receipts, lease_ms), deliveries)

    async def _settle(
        self, command: Callable[[list[str]], Request], deliveries: Sequence[Delivery]
    ) -> None:
        if deliveries:
            request = command(_receipts(deliveries))
            reply = await self._runtime.wait(self._session().submit(request))
            if refused := commands.first_refusal(reply):
                # The earlier try may itself have ended the lease.
                raise refused_repeat(str(refused)) if request.maybe_applied else refused

    async def _read(
        self,
        topic: str,
        start: Start = "oldest",
        *,
        max_messages: int = 32,
        **filters: Unpack[FilterOptions],
    ) -> Page:
        """Replays a topic. It takes no lease, moves no group and does not wait.

        With a filter, a page may be empty before the reader has caught up.
        """
        read = ReadRequest(
            topic=limits.check_name("topic", topic),
            start=commands.start_of(start),
            filter=commands.filter_of(**filters),
            with_deaths=topic.startswith("%DLQ%"),
            max_messages=limits.check_count("max_messages", max_messages, 1, limits.PULL_MESSAGES),
        )
        page = (await self._runtime.wait(self._session().submit(Request(Command(read=read))))).read
        return Page(
            [Delivery(each) for each in page.deliveries],
            [each.offset for each in page.damaged],
            page.next_offset,
            page.end_offset,
        )


class Consumer(BaseConsumer, BlockingResource):
    """Receives messages, at least once each. Make one and share it among threads."""

    pull = blocking(BaseConsumer._pull)
    ack = blocking(BaseConsumer._ack)
    retry = blocking(BaseConsumer._retry)
    reject = blocking(BaseConsumer._reject)
    extend = blocking(BaseConsumer._extend)
    read = blocking(BaseConsumer._read)
    close = blocking(BaseConsumer._close)

    def subscribe(
        self,
        topic: str,
        handler: Callable[[Delivery], object],
        *,
        concurrency: int = 1,
        **options: Unpack[SubscribeOptions],
    ) -> Subscription:
        """Calls `handler` for each message, on `concurrency` threads, and renews the leases.

        Returning acknowledges the message. `Reject` makes it a dead letter, and `Retry` or any
        other exception has it delivered again.
        """
        if inspect.iscoroutinefunction(handler):
            raise InvalidArgumentError("the handler is a coroutine function; use AsyncConsumer")
        return run_blocking(self._subscribe(Subscription, topic, handler, concurrency, options))


class AsyncConsumer(BaseConsumer, AsyncResource):
    """`Consumer` for asyncio. Its constructor does not wait; `async with` does."""

    pull = BaseConsumer._pull
    ack = BaseConsumer._ack
    retry = BaseConsumer._retry
    reject = BaseConsumer._reject
    extend = BaseConsumer._extend
    read = BaseConsumer._read
    close = BaseConsumer._close

    async def subscribe(
        self,
        topic: str,
        handler: Callable[[Delivery], Awaitable[object]],
        *,
        concurrency: int = 1,
        **options: Unpack[SubscribeOptions],
    ) -> AsyncSubscription:
        """As `Consumer.subscribe`, with tasks for threads."""
        return await self._subscribe(AsyncSubscription, topic, handler, concurrency, options)
