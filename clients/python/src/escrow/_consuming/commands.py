"""A consumer's commands."""

import secrets
import traceback
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from escrow._base import clock, limits
from escrow._base.limits import Duration
from escrow._base.process import log
from escrow._session.requests import Request, refusal
from escrow.errors import InvalidArgumentError, NotDoneError
from escrow.v1 import consumer_pb2 as wire
from escrow.v1.attach_pb2 import AttachRequest
from escrow.v1.broker_pb2 import Command, Reply

Start = Literal["oldest", "end"] | int | datetime
"""A place in a topic. A number is an offset, and a time is when a message was released."""

Reason = str | BaseException
"""Why a message failed. Operators see its first 512 bytes."""


class FilterOptions(TypedDict, total=False):
    """The kinds of filter, of which a call takes one."""

    tags: str
    """Such as "red || blue"."""
    sql: str
    """Such as "region = 'eu' AND total > 100"."""
    jms: str
    """A JMS message selector, such as "JMSType = 'paid' AND region LIKE 'eu-%'"."""


class PullOptions(FilterOptions, total=False):
    """The keyword arguments that `subscribe` and `pull` share."""

    lease: Duration
    """How soon a message goes to another consumer if this one dies."""
    start: Start
    """Where a new group starts. "end" is the end when the broker is reached, which may be later."""
    leave_unmatched: bool
    """Skips nothing: what the filter does not match stays for the group's other consumers."""
    return_on_disconnect: bool
    """Ends the leases as soon as this consumer's connection does."""


class SubscribeOptions(PullOptions, total=False):
    """The keyword arguments of `subscribe`."""

    exclusive: bool
    """Keeps the group's other consumers off the topic. Whoever comes second gets `InUseError`."""
    temporary: bool
    """Deletes the group, with all that it is owed, when its last such subscription ends."""
    linger: Duration
    """How long those two outlast a lost connection."""


def start_of(start: Start) -> wire.Start:
    if isinstance(start, datetime):
        return wire.Start(released_at_ms=clock.to_ms("start", start))
    if isinstance(start, int):
        return wire.Start(offset=limits.check_count("start", start, 0, 2**64 - 1))
    if start not in ("oldest", "end"):
        raise InvalidArgumentError("start must be 'oldest', 'end', an offset or a datetime")
    return wire.Start(end=True) if start == "end" else wire.Start()


def filter_of(*, tags: str = "", sql: str = "", jms: str = "") -> wire.Filter | None:
    given = {kind: text for kind, text in {"tags": tags, "sql": sql, "jms": jms}.items() if text}
    if len(given) > 1:
        raise InvalidArgumentError("filter by only one of tags, sql and jms; sql can use TAGS")
    for kind, text in given.items():
        limits.check_text(kind, text, limits.FILTER_BYTES)
    return wire.Filter(**given) if given else None


def pull_template(
    group: str,
    topic: str,
    *,
    lease: Duration = 30,
    start: Start = "oldest",
    leave_unmatched: bool = False,
    return_on_disconnect: bool = False,
    **filters: Unpack[FilterOptions],
) -> wire.PullRequest:
    return wire.PullRequest(
        topic=limits.check_name("topic", topic),
        group=topic if topic.startswith(limits.TEMPORARY_PREFIX) else group,
        lease_ms=limits.millis("lease", lease, 0.1, limits.LEASE),
        start=start_of(start),
        filter=filter_of(**filters),
        leave_unmatched=leave_unmatched,
        return_on_disconnect=return_on_disconnect,
    )


def subscription(
    group: str,
    topic: str,
    *,
    exclusive: bool = False,
    temporary: bool = False,
    linger: Duration = 10,
    **options: Unpack[PullOptions],
) -> tuple[wire.PullRequest, AttachRequest | None]:
    """The pull to repeat, and the claim if the group is exclusive or temporary."""
    template = pull_template(group, topic, **options)
    claim = AttachRequest(
        group=template.group,
        topic=topic,
        start=template.start,
        exclusive=exclusive,
        temporary=temporary or topic.startswith(limits.TEMPORARY_PREFIX),
        linger_ms=limits.millis("linger", linger, 0.001, limits.LINGER),
    )
    if not claim.exclusive and not claim.temporary:
        return template, None
    template.owner = claim.owner = secrets.token_hex(16)
    return template, claim


def pull(template: wire.PullRequest, max_messages: int, wait_ms: int) -> Request:
    command = Command(pull=template)
    command.pull.max_messages = max_messages
    command.pull.wait_ms = wait_ms
    return _request(command, wait=wait_ms / 1000)


def ack(receipts: Sequence[str]) -> Request:
    return _request(Command(ack=wire.AckRequest(receipts=receipts)))


def retry(receipts: Sequence[str], delay: Duration | None = None, reason: Reason = "") -> Request:
    nack = wire.NackRequest(receipts=receipts, reason=_text_of(reason))
    if delay is not None:
        nack.delay_ms = limits.millis("delay", delay, 0, limits.LEASE)
    return _request(Command(nack=nack))


def reject(receipts: Sequence[str], reason: Reason = "") -> Request:
    nack = wire.NackRequest(receipts=receipts, dead_letter=True, reason=_text_of(reason))
    return _request(Command(nack=nack))


def give_back(receipts: Sequence[str]) -> Request:
    return _request(Command(nack=wire.NackRequest(receipts=receipts, untried=True)))


def extend(
    receipts: Sequence[str], lease_ms: int, *, return_on_disconnect: bool = False
) -> Request:
    request = wire.ExtendRequest(
        receipts=receipts, lease_ms=lease_ms, return_on_disconnect=return_on_disconnect
    )
    return _request(Command(extend=request))


def first_refusal(reply: Reply) -> NotDoneError | None:
    """Of the receipts in an ack, a nack or an extension."""
    refusals = reply.ack.refusals or reply.nack.refusals or reply.extend.refusals
    return refusal(refusals[0].error) if refusals else None


def report_damage(topic: str, damaged: Sequence[wire.DamagedMessage]) -> None:
    for each in damaged:
        log.error("the message at offset %d of %s is damaged: %r", each.offset, topic, each.detail)


def _text_of(reason: Reason) -> str:
    if isinstance(reason, BaseException):
        reason = "".join(traceback.format_exception_only(reason)).strip()
    return reason.encode(errors="replace")[: limits.REASON_BYTES].decode(errors="ignore")


def _request(command: Command, wait: float = 0) -> Request:
    return Request(command, command.ByteSize(), wait)
