"""The inbox's table, whose keys have the form "GROUP TOPIC IDENTITY".

Once keys are pruned, a missing one does not show that its message is new. Two kinds of row keep
that doubt small:

    #pruned GROUP TOPIC   No message released since its time has lost its key.
    #failed KEY           The message failed while it was known to be new, so without its key it
                          still is, at any age.
"""

import zlib
from functools import partial

import xxhash

from escrow._base import clock, limits
from escrow._sql import pruning
from escrow._sql.database import Database
from escrow._sql.key_table import KeyTable
from escrow._sql.transactions import ATTEMPTS, transact
from escrow.errors import RolledBackError
from escrow.messages import Delivery


def _digest(*fields: str | bytes) -> str:
    # Databases keep these, so the digest of given fields must never change.
    encoded = (field.encode() if isinstance(field, str) else field for field in fields)
    return xxhash.xxh3_128_hexdigest(b"".join(b"%d:%b" % (len(each), each) for each in encoded))


def identity_of(delivery: Delivery) -> str:
    if event := delivery.event:
        fingerprint = [str(event.fingerprint)] if event.fingerprint else []
        return "event:" + _digest(event.source, event.id, *fingerprint)
    # A RocketMQ client's retry keeps this id. Two containers can make the same one, so the content
    # must match too.
    if origin_id := delivery._wire.origin.message_id:
        return "origin:" + _digest(origin_id, delivery.tag, delivery.body, *delivery.keys)
    return delivery.id


def _scope_of(key: str) -> str:
    return key.rpartition(" ")[0]


def _old_keys_under(prefix: str, cutoff_ms: int) -> pruning.OldKeys:
    return pruning.OldKeys(prefix + " ", prefix + "!", cutoff_ms)


def _is_tcc(key: str) -> bool:
    """A TCC participant's keys have "#try", "#confirm" or "#cancel" for a topic."""
    return " #" in key


def _pruned_together_with(key: str) -> str:
    if _is_tcc(key):
        return f"{key.partition(' ')[0]} #try {key.rpartition(' ')[2]}"
    return "#failed " + key


def has_pruning_turn(key: str) -> bool:
    # By a hash, not a count, so that short-lived processes take their turns too.
    return zlib.crc32(key.encode()) % pruning.KEYS_PER_STEP == 0


class InboxTable:
    def __init__(self, keys: KeyTable, horizon_ms: int) -> None:
        self.keys = keys
        self._horizon_ms = horizon_ms

    async def may_have_been_pruned(self, db: Database, key: str, released_ms: int) -> bool:
        """In the transaction that has just inserted `key`: whether it may have had a row before."""
        # A young message costs no statement. The day allows for instances with a shorter horizon.
        if clock.now_ms() - released_ms < min(self._horizon_ms // 2, limits.DAY * 1000):
            return False
        note = "#pruned " + _scope_of(key)
        if released_ms >= (await self.keys.select(db, "id = ?", note)).get(note, 0):
            return False
        # Unlike a SELECT, this cannot find a row that was pruned after the transaction's snapshot.
        return not await self.keys.delete(db, ["#failed " + key])

    async def note_failure(self, db: Database, key: str) -> None:
        await transact(db, lambda: self.keys.insert(db, "#failed " + key))

    async def prune_step(self, db: Database, key: str, released_ms: int) -> None:
        # From the message in hand, so that a group that lags puts none of its backlog in doubt.
        cutoff_ms = min(released_ms, clock.now_ms()) - self._horizon_ms
        span = _old_keys_under(_scope_of(key), cutoff_ms)
        page = await transact(db, lambda: pruning.read_next_page(db, self.keys, span))
        await self._forget(db, page.old, cutoff_ms, 1)

    async def prune(self, db: Database, group: str) -> int:
        rest = _old_keys_under(group, clock.now_ms() - self._horizon_ms)
        count = 0
        while rest.after:
            page = await transact(db, partial(pruning.read_page, db, self.keys, rest), ATTEMPTS)
            count += await self._forget(db, page.old, rest.cutoff_ms, ATTEMPTS)
            rest = rest._replace(after=page.next)
        return count

    async def _forget(
        self, db: Database, old: dict[str, int], cutoff_ms: int, attempts: int
    ) -> int:
        # A try goes only with its ending.
        expired = [key for key in old if " #try " not in key]
        notes: dict[str, int] = {}
        for key, at_ms in old.items():
            if not _is_tcc(key):
                # The tenth allows for a consumer's clock that was behind the broker's.
                note = "#pruned " + _scope_of(key)
                notes[note] = max(notes.get(note, 0), at_ms + self._horizon_ms // 10)
        if not expired:
            return 0

        async def raise_notes() -> None:
            for note, at_ms in sorted(notes.items()):
                await self._raise_note(db, note, at_ms)

        async def remove() -> int:
            deleted = await pruning.delete_old(db, self.keys, expired, cutoff_ms)
            await self.keys.delete(db, [_pruned_together_with(key) for key in deleted])
            return len(deleted)

        # In a transaction before, so that a handler that misses a key has the note in its snapshot.
        await transact(db, raise_notes, attempts)
        return await transact(db, remove, attempts)

    async def _raise_note(self, db: Database, note: str, at_ms: int) -> None:
        found = await self.keys.select(db, "id = ?", note)
        if found and found[note] >= at_ms:
            return
        if found:
            is_ours = (await self.keys.try_lock(db, [note])).get(note, at_ms) < at_ms
        else:
            is_ours = await self.keys.insert(db, note)
        if not is_ours:
            raise RolledBackError("another instance is pruning the same keys")
        await self.keys.execute(
            db, f"UPDATE {self.keys.name} SET at_ms = ? WHERE id = ?", at_ms, note
        )
