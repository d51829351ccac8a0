"""The broker's limits, checked before a request is queued so that it harms no other."""

import math
import re
from datetime import timedelta

from escrow.errors import InvalidArgumentError

Duration = float | timedelta
"""Seconds, or a `timedelta`."""

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

BODY_BYTES = 4 << 20
ATTRIBUTE_BYTES = 32 << 10
ORDERING_KEY_BYTES = 256
KEYS = 128
PROPERTIES = 128
DELAY = 366 * DAY
REQUEST_MESSAGES = 1024
REQUEST_BYTES = 8 << 20
PULL_MESSAGES = 4096
PULL_BYTES = 4 << 20
FILTER_BYTES = 8 << 10
ID_BYTES = 256
LEASE = 12 * HOUR
LINGER = HOUR
REASON_BYTES = 512
TTL = 36_525 * DAY
EARLIEST_EXPIRY_MS = 10**11

TEMPORARY_PREFIX = "%TMP%"

_NAME = re.compile(r"[A-Za-z0-9_.%|-]{1,127}")


def check_name(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidArgumentError(
            f"{name[:130]!r} is an illegal {what} name; "
            "use 1 to 127 letters, digits, '_', '-', '.', '%' and '|'"
        )
    return name


def check_count(what: str, count: int, least: int, most: int) -> int:
    if not least <= count <= most:
        raise InvalidArgumentError(f"{what} is {count}; it must be from {least} to {most}")
    return count


def check_text(what: str, text: str, most_bytes: int) -> str:
    check_count(f"the number of bytes in {what}", len(text.encode()), 0, most_bytes)
    return text


def check_batch(messages: int, size: int) -> None:
    check_count("the number of messages", messages, 1, REQUEST_MESSAGES)
    check_count("the number of bytes in the messages", size, 0, REQUEST_BYTES)


def seconds(what: str, duration: Duration, least: float, most: float) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not least <= value <= most:
        raise InvalidArgumentError(f"{what} is {value} s; it must be from {least} to {most} s")
    return value


def millis(what: str, duration: Duration, least: float, most: float) -> int:
    return math.ceil(seconds(what, duration, least, most) * 1000)
