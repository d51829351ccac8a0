"""Messages, as producers send them and as consumers get them."""

import uuid
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import TypedDict, Unpack

from escrow._base import clock, limits, tracing
from escrow._base.limits import Duration
from escrow.errors import InvalidArgumentError
from escrow.v1 import consumer_pb2, types_pb2


@dataclass(frozen=True, kw_only=True)
class Event:
    """The attributes of CloudEvents 1.0. A topic drops a second event with one source and id.

    Make it when the thing happens, and keep it for every try to send it.
    """

    source: str
    type: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat("T", "milliseconds"))
    subject: str = ""
    data_content_type: str = ""
    data_schema: str = ""
    fingerprint: int = 0
    """A digest of the content, for a source that may use an id again."""


class Attributes(TypedDict, total=False):
    """What a message may have besides its topic and body."""

    tag: str
    keys: str | Iterable[str]
    """Business keys, such as an order number."""
    properties: Mapping[str, str]
    ordering_key: str
    """A topic's messages with the same one are delivered in order, one at a time."""
    delay: Duration
    deliver_at: datetime
    ttl: Duration
    """After this time, counted from when the message is made, no group is given it."""
    expires_at: datetime
    """The same as a moment. With both, the earlier counts."""
    event: Event


class Content:
    """What `Message` and `StoredMessage` have in common."""

    __slots__ = ("_wire",)
    _wire: types_pb2.Message

    @property
    def topic(self) -> str:
        return self._wire.topic

    @property
    def body(self) -> bytes:
        return self._wire.body

    @property
    def text(self) -> str:
        """The body, decoded as UTF-8."""
        return self.body.decode()

    @property
    def tag(self) -> str:
        return self._wire.tag

    @property
    def keys(self) -> list[str]:
        return list(self._wire.keys)

    @property
    def properties(self) -> dict[str, str]:
        return dict(self._wire.properties)

    @property
    def ordering_key(self) -> str:
        return self._wire.ordering_key

    @property
    def deliver_at(self) -> datetime | None:
        return clock.from_ms(self._wire.deliver_at_ms) if self._wire.deliver_at_ms else None

    @property
    def expires_at(self) -> datetime | None:
        return clock.from_ms(self._wire.expires_at_ms) if self._wire.expires_at_ms else None

    @property
    def event(self) -> Event | None:
        if not self._wire.HasField("event"):
            return None
        return Event(**{each.name: getattr(self._wire.event, each.name) for each in fields(Event)})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.topic}, {len(self.body)} bytes>"


class Message(Content):
    """A message to send. Making one that is over a limit raises `InvalidArgumentError`."""

    __slots__ = ("_attribute_bytes", "_size")

    def __init__(self, topic: str, body: bytes | str, **attributes: Unpack[Attributes]) -> None:
        limits.check_name("topic", topic)
        is_temporary = topic.startswith(limits.TEMPORARY_PREFIX)
        if topic.upper().startswith(("%", "RMQ_SYS_")) and not is_temporary:
            raise InvalidArgumentError("topics that begin with % or RMQ_SYS_ are the broker's own")
        data = body.encode() if isinstance(body, str) else body
        limits.check_count("the number of bytes in the body", len(data), 0, limits.BODY_BYTES)
        self._wire = types_pb2.Message(topic=topic, body=data)
        self._attribute_bytes = _set_attributes(self._wire, **attributes) if attributes else 0
        self._size = len(data) + self._attribute_bytes


def _set_attributes(
    wire: types_pb2.Message,
    *,
    tag: str = "",
    keys: str | Iterable[str] = (),
    properties: Mapping[str, str] | None = None,
    ordering_key: str = "",
    delay: Duration | None = None,
    deliver_at: datetime | None = None,
    ttl: Duration | None = None,
    expires_at: datetime | None = None,
    event: Event | None = None,
) -> int:
    """Returns how many bytes they count for."""
    wire.tag = tag
    wire.keys.extend([keys] if isinstance(keys, str) else keys)
    wire.properties.update(properties or {})
    wire.ordering_key = limits.check_text("ordering_key", ordering_key, limits.ORDERING_KEY_BYTES)
    wire.deliver_at_ms = _due_ms(delay, deliver_at)
    wire.expires_at_ms = _expiry_ms(ttl, expires_at)
    if event:
        if not (event.source and event.id and event.type):
            raise InvalidArgumentError("an event needs a source, an id and a type")
        wire.event.CopyFrom(types_pb2.Event(**asdict(event)))
    limits.check_count("the number of keys", len(wire.keys), 0, limits.KEYS)
    limits.check_count("the number of properties", len(wire.properties), 0, limits.PROPERTIES)
    size = _bytes_in(tag, ordering_key, *wire.keys, *wire.properties, *wire.properties.values())
    return limits.check_count(
        "the number of bytes in the tag, keys, properties and event",
        size + wire.event.ByteSize(),
        0,
        limits.ATTRIBUTE_BYTES,
    )


def _due_ms(delay: Duration | None, deliver_at: datetime | None) -> int:
    if deliver_at is None:
        if delay is None:
            return 0
        return clock.now_ms() + limits.millis("delay", delay, 0, limits.DELAY)
    if delay is not None:
        raise InvalidArgumentError("give a delay or deliver_at, not both")
    due_ms = clock.to_ms("deliver_at", deliver_at)
    if due_ms > clock.now_ms() + limits.DELAY * 1000:
        raise InvalidArgumentError("deliver_at is more than 366 days ahead")
    return max(due_ms, 0)


def _expiry_ms(ttl: Duration | None, expires_at: datetime | None) -> int:
    ends = [] if expires_at is None else [clock.to_ms("expires_at", expires_at)]
    if ends and ends[0] < limits.EARLIEST_EXPIRY_MS:
        raise InvalidArgumentError("expires_at is before March 1973; for a duration, use ttl")
    if ttl is not None:
        ends.append(clock.now_ms() + limits.millis("ttl", ttl, 0.001, limits.TTL))
    return min(ends, default=0)


def _bytes_in(*texts: str) -> int:
    return len("".join(texts).encode())


class Batch:
    """The messages of one request, each with the trace context in which it was added."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.wires: list[types_pb2.Message] = []
        self.size = 0
        for message in messages:
            self.add(message)

    def add(self, message: Message) -> None:
        wire, size = message._wire, message._size
        headers = tracing.current_headers()
        if headers and "traceparent" not in wire.properties:
            extra = _bytes_in(*headers, *headers.values())
            if (
                len(headers.keys() | wire.properties) <= limits.PROPERTIES
                and message._attribute_bytes + extra <= limits.ATTRIBUTE_BYTES
                and self.size + size + extra <= limits.REQUEST_BYTES
            ):
                wire, size = types_pb2.Message(properties=headers), size + extra
                wire.MergeFrom(message._wire)
        limits.check_batch(len(self.wires) + 1, self.size + size)
        self.wires.append(wire)
        self.size += size


class StoredMessage(Content):
    """A message that the broker has."""

    __slots__ = ("_stored",)

    def __init__(self, stored: types_pb2.StoredMessage) -> None:
        self._stored = stored
        self._wire = stored.message

    @property
    def id(self) -> str:
        """The same on every delivery."""
        part = self._stored.part
        return f"{self.transaction_id}.{part}" if part else self.transaction_id

    @property
    def transaction_id(self) -> str:
        return self._stored.transaction_id

    @property
    def sent_at(self) -> datetime:
        return clock.from_ms(self._stored.sent_at_ms)

    @property
    def compressed(self) -> bool:
        """Whether a RocketMQ client has compressed the body, as gzip or zlib."""
        return self._wire.origin.compressed

    @property
    def trace_context(self) -> dict[str, str]:
        """The sender's W3C headers, `traceparent` and `tracestate`, as far as it had any."""
        found = self._wire.properties
        if "traceparent" in found:
            return {name: found[name] for name in ("traceparent", "tracestate") if name in found}
        parent = self._wire.origin.trace_context
        return {"traceparent": parent} if parent else {}

    def traced(self) -> AbstractContextManager[None]:
        """Continues the sender's trace. A subscription does this for its handlers."""
        return tracing.continued(self.trace_context)


@dataclass(frozen=True, slots=True)
class Death:
    """Why a group gave up on a message."""

    cause: str
    """One of "exhausted", "rejected", "lease_expired" and "unwanted"."""
    attempts: int
    """The deliveries that reached a handler."""
    reason: str
    """What the last handler raised or said."""


class Delivery(StoredMessage):
    """A message as a consumer gets it."""

    __slots__ = ("_delivery",)

    def __init__(self, delivery: consumer_pb2.Delivery) -> None:
        super().__init__(delivery.stored)
        self._delivery = delivery

    @property
    def offset(self) -> int:
        return self._delivery.offset

    @property
    def released_at(self) -> datetime:
        return clock.from_ms(self._delivery.released_at_ms)

    @property
    def attempt(self) -> int:
        """Counts the group's deliveries of the message from 1. It is 0 in a replay."""
        return self._delivery.attempt

    @property
    def delivery_count(self) -> int:
        """As `attempt`, without the deliveries that a consumer gave back unhandled."""
        return self._delivery.delivery_count

    @property
    def death(self) -> Death | None:
        """Of a dead letter that comes from `read`."""
        if not self._delivery.HasField("death"):
            return None
        death, causes = self._delivery.death, consumer_pb2.Death.Cause
        cause = causes.Name(death.cause).lower() if death.cause in causes.values() else "other"
        return Death(cause, death.attempts, death.reason)

    @property
    def receipt(self) -> str:
        """Names this delivery in an ack. It is empty in a replay."""
        return self._delivery.receipt


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a message was released to consumers."""

    topic: str
    offset: int | None
    """None if it waits for its time or its ordering key, or is a duplicate."""
    duplicate: bool
    """It was dropped, since the topic has had its event before."""


@dataclass(frozen=True, slots=True)
class Sent:
    """Messages that the broker has released."""

    id: str
    """Also the first message's id. The later ones add ".1", ".2" and so on."""
    placements: list[Placement]


def sent_from(id: str, placements: Iterable[types_pb2.Placement]) -> Sent:
    return Sent(
        id,
        [
            Placement(
                each.topic, None if each.held or each.duplicate else each.offset, each.duplicate
            )
            for each in placements
        ],
    )
