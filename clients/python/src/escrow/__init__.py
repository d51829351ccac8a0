"""The client library of Escrow, a transactional message broker.

    producer = escrow.Producer("localhost:8081", group="orders")
    guard = escrow.Guard(producer, lambda: psycopg.connect(url), create_table=True)
    with guard.transaction(db) as txn:
        db.execute("INSERT INTO orders VALUES (17)")
        txn.send("orders", "order 17")

`escrow.django` and `escrow.sqlalchemy` do the same in those frameworks' transactions, and
`escrow.testing` starts a broker for your tests.
"""

from escrow._consuming.attachment import temporary_topic
from escrow._consuming.commands import FilterOptions, PullOptions, SubscribeOptions
from escrow._guarding.outbox_table import Backlog
from escrow._guarding.settings import GuardOptions
from escrow._producing.checks import Check
from escrow._session.settings import ConnectionOptions, Tls
from escrow._sql.admission import InboxOptions
from escrow.consumer import AsyncConsumer, Consumer, Page
from escrow.errors import (
    AccessDeniedError,
    ClosedError,
    ConflictError,
    EscrowError,
    InUseError,
    InvalidArgumentError,
    LeaseLostError,
    NotDoneError,
    NotFoundError,
    OutboxFullError,
    OutcomeUnknownError,
    RolledBackError,
    SetupError,
    TooLateError,
    UnavailableError,
)
from escrow.guard import AsyncGuard, AsyncTransaction, Guard, Transaction
from escrow.inbox import AsyncInbox, Inbox
from escrow.messages import (
    Attributes,
    Death,
    Delivery,
    Event,
    Message,
    Placement,
    Sent,
    StoredMessage,
)
from escrow.producer import AsyncHalf, AsyncProducer, Half, Producer
from escrow.subscription import AsyncSubscription, Reject, Retry, Subscription

__all__ = [
    "AccessDeniedError",
    "AsyncConsumer",
    "AsyncGuard",
    "AsyncHalf",
    "AsyncInbox",
    "AsyncProducer",
    "AsyncSubscription",
    "AsyncTransaction",
    "Attributes",
    "Backlog",
    "Check",
    "ClosedError",
    "ConflictError",
    "ConnectionOptions",
    "Consumer",
    "Death",
    "Delivery",
    "EscrowError",
    "Event",
    "FilterOptions",
    "Guard",
    "GuardOptions",
    "Half",
    "InUseError",
    "Inbox",
    "InboxOptions",
    "InvalidArgumentError",
    "LeaseLostError",
    "Message",
    "NotDoneError",
    "NotFoundError",
    "OutboxFullError",
    "OutcomeUnknownError",
    "Page",
    "Placement",
    "Producer",
    "PullOptions",
    "Reject",
    "Retry",
    "RolledBackError",
    "Sent",
    "SetupError",
    "StoredMessage",
    "SubscribeOptions",
    "Subscription",
    "Tls",
    "TooLateError",
    "Transaction",
    "UnavailableError",
    "temporary_topic",
]
