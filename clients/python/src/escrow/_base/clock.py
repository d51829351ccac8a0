"""Times, which the broker and the tables keep as Unix milliseconds."""

import time
from datetime import UTC, datetime, timedelta

from escrow.errors import InvalidArgumentError

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(what: str, moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise InvalidArgumentError(f"{what} has no time zone; give it one, such as datetime.UTC")
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(unix_ms: int) -> datetime:
    try:
        return _EPOCH + unix_ms * _MILLISECOND
    except OverflowError:  # Another client may have sent any number.
        return (datetime.max if unix_ms > 0 else datetime.min).replace(tzinfo=UTC)
