"""Deleting a key table's old keys in steps.

A step reads one page of the primary key, so it needs no index on the time, and costs the same in a
table of any size. These run in the caller's transaction, and pass over what others have locked.
"""

from collections.abc import Sequence
from typing import NamedTuple

from escrow._sql.database import Database
from escrow._sql.key_table import KeyTable

PAGE_ROWS = 256
# A step for this many new keys reads four rows for each.
KEYS_PER_STEP = 64

_CURSOR = "#cursor "


class OldKeys(NamedTuple):
    """The keys between two bounds that were inserted before `cutoff_ms`."""

    after: str
    before: str
    cutoff_ms: int


class KeyPage(NamedTuple):
    old: dict[str, int]
    next: str
    """Where the next page begins. Empty after the last."""


async def read_page(db: Database, table: KeyTable, span: OldKeys) -> KeyPage:
    # With the time in the WHERE clause, a table without old keys would be read to its end.
    where = f"id > ? AND id < ? ORDER BY id LIMIT {PAGE_ROWS}"
    rows = await table.select(db, where, span.after, span.before)
    old = {key: at_ms for key, at_ms in rows.items() if at_ms < span.cutoff_ms}
    return KeyPage(old, next(reversed(rows)) if len(rows) == PAGE_ROWS else "")


async def read_next_page(db: Database, table: KeyTable, span: OldKeys) -> KeyPage:
    """The page after the one that any instance read last, or the first again after the last."""
    where = "id >= ? AND id < ? ORDER BY id LIMIT 1"
    place = span.after
    for cursor in await table.select(db, where, _CURSOR + span.after, _CURSOR + span.before):
        if not await table.try_lock(db, [cursor]):
            return KeyPage({}, "")
        place = cursor.removeprefix(_CURSOR)
    page = await read_page(db, table, span._replace(after=place))
    # The cursor stays between rounds, since only a row that exists can be passed over when locked.
    following = page.next or span.after
    if following != place:
        await table.delete(db, [_CURSOR + place])
        await table.insert(db, _CURSOR + following)
    return page


async def delete_old(
    db: Database, table: KeyTable, keys: Sequence[str], cutoff_ms: int
) -> list[str]:
    """Deletes those of the keys that are still from before `cutoff_ms`, and returns them."""
    old = [key for key, at_ms in (await table.try_lock(db, keys)).items() if at_ms < cutoff_ms]
    await table.delete(db, old)
    return old
