"""Deleting the guard's old ids, apart from those that the broker still waits on."""

import itertools
import threading
import time
from functools import partial

from escrow._base.process import in_thread
from escrow._guarding.table import GuardTable
from escrow._producing.link import Link
from escrow._sql import pruning
from escrow._sql.database import Database
from escrow._sql.transactions import ATTEMPTS
from escrow.errors import AccessDeniedError, UnavailableError

_STEP_PATIENCE = 2.0
_BACKLOG_PAUSE = 0.1
# What piles up while the database is slow must not come down on it all at once.
_MAX_DUE_STEPS = 16


class Pruner:
    """Its methods block, except `is_turn` and `step_in_background`."""

    def __init__(self, link: Link, table: GuardTable, horizon_ms: int) -> None:
        self._link = link
        self._table = table
        self._margin_ms = horizon_ms // 10
        self._commits = itertools.count()
        self._lock = threading.Lock()
        self._due_steps = 0

    def is_turn(self) -> bool:
        # The first commit has one, so that short-lived processes prune too.
        return next(self._commits) % pruning.KEYS_PER_STEP == 0

    def step_in_background(self) -> None:
        with self._lock:
            self._due_steps = min(self._due_steps + 1, _MAX_DUE_STEPS)
            if self._due_steps == 1:
                in_thread("pruner", self._take_due_steps)

    def step(self) -> int:
        try:
            span = self._old_ids()
            page = self._table.pool.write(
                lambda db: pruning.read_next_page(db, self._table.keys, span)
            )
            return self._forget(page, _STEP_PATIENCE, 1)
        except Exception:  # The page's ids stay until the next round.
            return 0

    def prune(self) -> int:
        rest, count, table = self._old_ids(), 0, self._table
        table.pool.write(partial(self._note_pruned, before_ms=rest.cutoff_ms), ATTEMPTS)
        while rest.after:
            page = table.pool.read(partial(pruning.read_page, table=table.keys, span=rest))
            count += self._forget(page, self._link.session.settings.request_timeout, ATTEMPTS)
            rest = rest._replace(after=page.next)
        return count

    def _take_due_steps(self) -> None:
        while True:
            while self.step() >= pruning.PAGE_ROWS // 2:
                time.sleep(_BACKLOG_PAUSE)
            with self._lock:
                self._due_steps -= 1
                if not self._due_steps:
                    return

    def _old_ids(self) -> pruning.OldKeys:
        return pruning.OldKeys("$", "~", self._table.horizon_ms())

    def _forget(self, page: pruning.KeyPage, patience: float, attempts: int) -> int:
        # An id with a space is an inbox's, in the same table.
        old = {id: at_ms for id, at_ms in page.old.items() if " " not in id}
        decided = self._find_decided(list(old), patience)
        if not decided:
            return 0

        async def delete(db: Database) -> int:
            # The note follows the rows and not this host's clock, which may have jumped by years.
            await self._note_pruned(db, max(old.values()))
            keys, horizon_ms = self._table.keys, self._table.horizon_ms()
            return len(await pruning.delete_old(db, keys, decided, horizon_ms))

        return self._table.pool.write(delete, attempts)

    def _find_decided(self, ids: list[str], patience: float) -> list[str]:
        # One foreign id has a whole request refused, so each producer's ids go by themselves.
        groups = [list(own) for _, own in itertools.groupby(ids, lambda id: id.partition("-")[0])]
        replies = [self._link.find_undecided(group) for group in groups]
        deadline = time.monotonic() + patience
        decided: list[str] = []
        for group, reply in zip(groups, replies, strict=True):
            try:
                undecided = set(reply.result(deadline - time.monotonic()).find_undecided.ids)
            except AccessDeniedError as error:
                if error.code != "PERMISSION_DENIED":
                    raise
                continue
            except TimeoutError:
                raise UnavailableError("the broker did not say which ids it waits on") from None
            decided += (id for id in group if id not in undecided)
        return decided

    async def _note_pruned(self, db: Database, before_ms: int) -> None:
        # A half is younger than its id by the length of the work, and is dated by another clock.
        doubtful_ms, keys = before_ms + self._margin_ms, self._table.keys
        sql = f"UPDATE {keys.name} SET at_ms = ? WHERE id = '#pruned' AND at_ms < ?"
        await keys.execute(db, sql, doubtful_ms, doubtful_ms)
