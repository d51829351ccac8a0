"""Sending: plain messages, and halves for work that no guard can watch."""

import inspect
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Self, TypeVar, Unpack

from escrow._base import limits
from escrow._base.closing import AsyncResource, BlockingResource
from escrow._base.process import PerProcess
from escrow._base.runtime import ASYNCIO, BLOCKING, Runtime, blocking, run_blocking
from escrow._producing.checks import OnCheck
from escrow._producing.link import Link
from escrow._session.client import Client
from escrow._session.requests import AtClose, Request
from escrow._session.session import Session
from escrow._session.settings import ConnectionOptions, Settings
from escrow.errors import (
    ConflictError,
    EscrowError,
    InvalidArgumentError,
    NotDoneError,
    OutcomeUnknownError,
)
from escrow.messages import Attributes, Batch, Message, Sent, sent_from
from escrow.v1.broker_pb2 import Command, Reply

H = TypeVar("H", bound="_Half")


async def _reply_about(runtime: Runtime, id: str, reply: Future[Reply]) -> Reply:
    try:
        return await runtime.wait(reply)
    except EscrowError as error:
        error.id = id
        raise


class _Half:
    """Messages that are on the broker's disk, and invisible until they are committed.

    As a context manager, it commits at the end of the block. After an exception it leaves the
    decision to the check-back, since the work may have committed all the same.
    """

    _runtime: Runtime

    def __init__(self, link: Link, id: str) -> None:
        self.id = id
        """Store it with the work, so that `on_check` can find it."""
        self._link = link
        self._decided = False
        link.checks.running[id] = self

    async def _commit(self) -> Sent:
        """Releases the messages. Repeating it is safe."""
        return sent_from(self.id, (await self._decide(commit=True)).decide.placements)

    async def _rollback(self) -> None:
        """Discards the messages. Call it only if the work has not happened, and never will."""
        await self._decide(commit=False)

    async def _decide(self, *, commit: bool) -> Reply:
        self._decided = True
        self._link.checks.running.pop(self.id, None)
        decided = self._link.decide(self.id, commit=commit, at_close=AtClose.WAIT)
        return await _reply_about(self._runtime, self.id, decided)

    async def _end_block(self, error: BaseException | None) -> None:
        if error or self._decided:
            self._link.checks.running.pop(self.id, None)
            return
        try:
            await self._commit()
        except ConflictError:
            raise
        except NotDoneError as failure:
            unknown = OutcomeUnknownError(
                f"the work is done, and the check-back will settle its messages ({failure})"
            )
            unknown.id = self.id
            raise unknown from failure


class Half(_Half):
    __doc__ = _Half.__doc__
    _runtime = BLOCKING
    commit = blocking(_Half._commit)
    rollback = blocking(_Half._rollback)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        run_blocking(self._end_block(error))


class AsyncHalf(_Half):
    __doc__ = _Half.__doc__
    _runtime = ASYNCIO
    commit = _Half._commit
    rollback = _Half._rollback

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._end_block(error)


class BaseProducer(Client):
    def __init__(
        self,
        brokers: str | Sequence[str],
        group: str,
        *,
        on_check: OnCheck | None = None,
        **options: Unpack[ConnectionOptions],
    ) -> None:
        """Connects to `brokers`, which is HOST:PORT, or several of those for a cluster.

        If none answers, it logs that and keeps trying. A wrong key raises `AccessDeniedError`.

        Args:
            group: The instances of one service, which answer for each other's transactions.
            on_check: Answers for halves from `prepare`. It runs on a thread, and may block.
        """
        limits.check_name("producer group", group)
        if inspect.iscoroutinefunction(on_check):
            raise InvalidArgumentError("on_check runs on a thread; make it a plain function")
        settings = Settings(brokers, **options)
        self._links = PerProcess(lambda: Link(settings, group, on_check))
        self._start()

    def _link(self) -> Link:
        self._check_open()
        return self._links.get()

    def _session(self) -> Session:
        return self._link().session

    async def _shut_down(self, timeout: float) -> None:
        self._closed = True
        if link := self._links.peek():
            await self._runtime.offload(lambda: link.close(timeout))

    async def _send(self, topic: str, body: bytes | str, **attributes: Unpack[Attributes]) -> Sent:
        """Releases a message at once, and returns when it is on the broker's disk."""
        return await self._send_batch([Message(topic, body, **attributes)])

    async def _send_batch(self, messages: Iterable[Message]) -> Sent:
        """Releases 1 to 1,024 messages of at most 8 MiB together, for any topics: all or none."""
        batch, link, command = Batch(messages), self._link(), Command()
        command.send.messages.extend(batch.wires)
        id = command.send.id = await self._admit(link, batch)
        reply = await self._deliver(link, id, command, batch)
        return sent_from(id, reply.send.placements)

    async def _prepare(self, half: type[H], messages: Iterable[Message]) -> H:
        batch, link, command = Batch(messages), self._link(), Command()
        command.prepare.messages.extend(batch.wires)
        id = command.prepare.id = await self._admit(link, batch)
        # It holds off checks from now on, since one may overtake a reply that was lost.
        prepared = half(link, id)
        try:
            await self._deliver(link, id, command, batch)
        except BaseException:
            # The caller never gets the half, so its work never runs.
            link.checks.running.pop(id, None)
            link.abandon(id)
            raise
        return prepared

    async def _recall(self, message_id: str) -> None:
        """Cancels a delayed message. Raises `TooLateError` if it has been released."""
        command = Command()
        command.recall.message_id = limits.check_text("the id", message_id, limits.ID_BYTES)
        await _reply_about(self._runtime, message_id, self._session().submit(Request(command)))

    async def _admit(self, link: Link, batch: Batch) -> str:
        limits.check_batch(len(batch.wires), batch.size)
        deadline = link.deadline()
        if not link.registered:
            await link.await_registration(self._runtime, deadline)
        await link.buffer.reserve(self._runtime, batch.size, deadline)
        # The id is taken last: the broker refuses one that has fallen too far behind.
        return link.next_id()

    async def _deliver(self, link: Link, id: str, command: Command, batch: Batch) -> Reply:
        try:
            return await _reply_about(self._runtime, id, link.submit_reserved(command, batch.size))
        except NotDoneError as error:
            if not error.code and command.HasField("send"):
                link.abandon(id)
            raise


class Producer(BaseProducer, BlockingResource):
    """Sends messages. Make one and share it among threads. It survives fork()."""

    send = blocking(BaseProducer._send)
    send_batch = blocking(BaseProducer._send_batch)
    recall = blocking(BaseProducer._recall)
    close = blocking(BaseProducer._close)

    def prepare(self, *messages: Message) -> Half:
        """Leaves messages with the broker until you, or else `on_check`, decide about them."""
        return run_blocking(self._prepare(Half, messages))


class AsyncProducer(BaseProducer, AsyncResource):
    """`Producer` for asyncio. Its constructor does not wait; `async with` does."""

    send = BaseProducer._send
    send_batch = BaseProducer._send_batch
    recall = BaseProducer._recall
    close = BaseProducer._close

    async def prepare(self, *messages: Message) -> AsyncHalf:
        """Leaves messages with the broker until you, or else `on_check`, decide about them."""
        return await self._prepare(AsyncHalf, messages)
