"""One pass over the outbox, which sends what can be sent and keeps each key's order."""

import base64
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError

from escrow._base import limits
from escrow._base.process import log
from escrow._base.runtime import BLOCKING, run_blocking
from escrow._guarding.outbox import SILENCE, Outbox
from escrow._guarding.outbox_table import ROLLED_BACK, Waiting
from escrow._guarding.table import GuardTable
from escrow._producing.link import Link
from escrow._session.requests import AtClose
from escrow.errors import ClosedError, ConflictError, NotDoneError
from escrow.v1.broker_pb2 import Command, Reply

_WAIT_FOR_ROOM = 1.0
# The limit leaves out topics and framing. A frame over 16 MiB would end the stream for everyone.
_LARGEST_PREPARE = limits.REQUEST_BYTES + (4 << 20)


def is_broker_away(error: BaseException) -> bool:
    is_full = isinstance(error, NotDoneError) and error.code == "STORAGE_FULL"
    return is_full or isinstance(error, (*SILENCE, ClosedError))


def await_unless(stopped: Future[None], reply: Future[Reply], timeout: float | None = None) -> bool:
    either: list[Future[Any]] = [stopped, reply]
    wait(either, timeout, FIRST_COMPLETED)
    return reply.done()


class DrainRound:
    def __init__(
        self, link: Link, table: GuardTable, outbox: Outbox, op_offset: int, stopped: Future[None]
    ) -> None:
        self.has_sent = False
        self._link = link
        self._table = table
        self._outbox = outbox
        self._op_offset = op_offset
        self._stopped = stopped
        self._blocked_keys: dict[str, None] = {}  # In the order in which they were blocked.
        self._has_warned = False

    def run(self, last_seq: int) -> None:
        seq = 0
        while seq < last_seq and not self._stopped.done():
            read = partial(
                self._table.outbox.read_page,
                after=seq,
                last=last_seq,
                blocked_keys=self._blocked_keys,
            )
            page, seq = self._table.pool.read(read)
            self._send_page(page)

    def _send_page(self, page: list[Waiting]) -> None:
        batch: list[Waiting] = []
        size = 0
        for waiting in page:
            if size + waiting.size > limits.REQUEST_BYTES:
                self._send_batch(batch)
                batch, size = [], 0
            if not self._pass_over(waiting):
                batch.append(waiting)
                size += waiting.size
        self._send_batch(batch)

    def _send_batch(self, batch: list[Waiting]) -> None:
        taken = []
        try:
            for waiting, reply in self._prepare(batch):
                if not await_unless(self._stopped, reply):
                    raise ClosedError("the guard is closing")
                error = reply.exception()
                if not error:
                    taken.append(waiting)
                elif is_broker_away(error):
                    raise error
                elif isinstance(error, NotDoneError) and error.code == "INCOMPLETE":
                    self._block(waiting)
                elif isinstance(error, ConflictError):
                    self._refuse(waiting, f"{ROLLED_BACK}{error}")
                else:
                    self._refuse(waiting, str(error))
        finally:
            self._commit(taken)

    def _prepare(self, batch: list[Waiting]) -> list[tuple[Waiting, Future[Reply]]]:
        if not batch:
            return []
        ids, table = [waiting.id for waiting in batch], self._table
        payloads = table.pool.read(
            lambda db: table.outbox.read_messages(db, ids, table.database_row)
        )
        replies = []
        last_with_key: dict[str, str] = {}
        for waiting in batch:
            if waiting.id not in payloads:  # Another instance has sent it.
                continue
            follows = {last_with_key[key] for key in waiting.order_keys if key in last_with_key}
            last_with_key.update(dict.fromkeys(waiting.order_keys, waiting.id))
            try:
                command = self._command(waiting, payloads.pop(waiting.id))
            except (ValueError, DecodeError) as error:
                self._refuse(waiting, f"the column `message` cannot be sent: {error}")
                continue
            command.prepare.from_outbox.follows.extend(sorted(follows))
            size = command.ByteSize()
            deadline = time.monotonic() + _WAIT_FOR_ROOM
            run_blocking(self._link.buffer.reserve(BLOCKING, size, deadline))
            replies.append((waiting, self._link.submit_reserved(command, size, AtClose.DROP)))
        return replies

    def _command(self, waiting: Waiting, payloads: list[str]) -> Command:
        command = Command()
        prepare = command.prepare
        prepare.id, prepare.group, prepare.guard = (
            waiting.id,
            waiting.group,
            self._table.database_id,
        )
        prepare.from_outbox.op_offset = self._op_offset
        for payload in payloads:
            prepare.messages.add().ParseFromString(base64.b64decode(payload, validate=True))
        limits.check_count("its number of bytes", command.ByteSize(), 0, _LARGEST_PREPARE)
        return command

    def _commit(self, taken: list[Waiting]) -> None:
        if not taken:
            return
        if rows := self._table.take_out_of_outbox([waiting.id for waiting in taken]):
            self._outbox.add(-rows, -sum(waiting.size for waiting in taken))
        self.has_sent = True
        for waiting in taken:
            self._link.decide(waiting.id, commit=True)

    def _refuse(self, waiting: Waiting, why: str) -> None:
        self._block(waiting)
        if why == waiting.refusal:
            return
        # A note that fails is written in the next round.
        with suppress(Exception):
            self._table.pool.write(lambda db: self._table.outbox.note_refusal(db, waiting.id, why))
            if not waiting.refusal and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "transaction %r stays in %s, and holds up its ordering keys: %r",
                    *(waiting.id, self._table.outbox.name, why),
                )

    def _pass_over(self, waiting: Waiting) -> bool:
        is_blocked = any(key in self._blocked_keys for key in waiting.order_keys)
        is_rolled_back = (waiting.refusal or "").startswith(ROLLED_BACK)
        if waiting.group == self._link.group and not is_blocked and not is_rolled_back:
            return False
        self._block(waiting)
        return True

    def _block(self, waiting: Waiting) -> None:
        self._blocked_keys.update(dict.fromkeys(waiting.order_keys))
