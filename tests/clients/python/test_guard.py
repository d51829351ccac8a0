"""The guard and the inbox on plain connections, in the ways in which Python sets those up."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import psycopg.rows
import pymysql.cursors
import pytest

import escrow
from escrow._base.runtime import BLOCKING
from escrow.testing import Broker
from support import (
    PATIENCE,
    PATIENT,
    UNHURRIED,
    OutOfStockError,
    Shop,
    eventually,
    only_postgres,
    only_sqlite,
    texts,
)


@pytest.fixture
def guard(producer: escrow.Producer, shop: Shop) -> escrow.Guard:
    return escrow.Guard(producer, shop.connect, **UNHURRIED)


@pytest.fixture(params=[False, True], ids=["manual", "autocommit"])
def db(request: pytest.FixtureRequest, shop: Shop) -> Iterator[Any]:
    """Its rows are no tuples, which must not matter."""
    with closing(shop.connect(autocommit=request.param)) as connection:
        if shop.kind == "mysql":
            connection.cursorclass = pymysql.cursors.DictCursor
        elif shop.kind == "postgresql":
            connection.row_factory = psycopg.rows.dict_row
        else:
            connection.row_factory = lambda cursor, row: {"row": row}
        yield connection


def test_sends_follow_blocks_and_savepoints(
    guard: escrow.Guard, db: Any, shop: Shop, broker: Broker, topic: str
) -> None:
    def place(txn: escrow.Transaction, number: int) -> None:
        db.cursor().execute(f"INSERT INTO orders VALUES ({number})")
        txn.send(topic, str(number), ordering_key="customer")

    with pytest.raises(OutOfStockError), guard.transaction(db) as txn:
        place(txn, 1)
        raise OutOfStockError
    with guard.transaction(db) as txn:
        place(txn, 2)
        with suppress(OutOfStockError), txn.savepoint():
            place(txn, 3)
            raise OutOfStockError
        with txn.savepoint():
            place(txn, 4)
    assert shop.orders() == [2, 4]
    assert texts(broker, topic) == ["2", "4"]
    with pytest.raises(escrow.ClosedError):
        txn.send(topic, "late")

    # The exception must not pass for "not done".
    with pytest.raises(escrow.OutcomeUnknownError), guard.transaction(db) as txn:
        place(txn, 5)
        db.commit()
        raise OutOfStockError


def test_a_guard_that_does_not_wait_for_its_releases_prunes_too(
    producer: escrow.Producer, shop: Shop, topic: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    # There is only one step, and its question waits behind the release's sync.
    monkeypatch.setattr("escrow._guarding.pruner._STEP_PATIENCE", PATIENCE)
    options: dict[str, Any] = {**UNHURRIED, "release_wait": 0, "table": "hasty"}
    guard = escrow.Guard(producer, shop.connect, **options)
    shop.query("INSERT INTO hasty VALUES ('0000000000000001-1', 0)")
    with closing(shop.connect()) as db, guard.transaction(db) as txn:
        txn.send(topic, "1")
    eventually(lambda: not shop.query("SELECT id FROM hasty WHERE id = '0000000000000001-1'"))


def test_the_inbox_runs_work_once(db: Any, shop: Shop, order: escrow.Delivery) -> None:
    inbox = escrow.Inbox("billing")
    inbox.create_table(db)

    def work() -> None:
        db.cursor().execute("INSERT INTO orders VALUES (1)")

    assert [inbox.run(db, order, work) for _ in range(2)] == [True, False]
    assert shop.orders() == [1]


@only_postgres
def test_what_psycopg_would_let_pass_is_refused(
    guard: escrow.Guard, db: Any, shop: Shop, broker: Broker, topic: str
) -> None:
    with pytest.raises(psycopg.errors.InFailedSqlTransaction), guard.transaction(db) as txn:
        txn.send(topic, "its COMMIT would answer ROLLBACK")
        with suppress(psycopg.Error):
            db.execute("SELECT 1 / 0")
    with (
        pytest.raises(escrow.InvalidArgumentError, match="savepoint"),
        guard.transaction(db) as txn,
        db.transaction(),
    ):
        txn.send(topic, "psycopg's savepoint would not take it back")
    with pytest.raises(escrow.InvalidArgumentError, match="pipeline"), db.pipeline():
        guard.run(db, lambda txn: txn.send(topic, "no statement would give its rows"))
    with pytest.raises(escrow.InvalidArgumentError, match="in a transaction"), db.transaction():
        guard.run(db, lambda txn: txn.send(topic, "it would commit the outer transaction"))
    assert texts(broker, topic) == []


@only_postgres
def test_a_time_out_takes_a_savepoint_back(shop: Shop, broker: Broker, topic: str) -> None:
    async def main() -> None:
        async with (
            escrow.AsyncProducer(broker.address, topic, **PATIENT) as producer,
            escrow.AsyncGuard(producer, shop.connect, **UNHURRIED) as guard,
            await psycopg.AsyncConnection.connect(shop.conninfo) as db,
            guard.transaction(db) as txn,
        ):
            txn.send(topic, "kept")
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as patience, txn.savepoint():
                    txn.send(topic, "taken back")
                    await db.execute("INSERT INTO orders VALUES (1)")
                    patience.reschedule(0)
                    await asyncio.Event().wait()

    asyncio.run(main())
    assert (shop.orders(), texts(broker, topic)) == ([], ["kept"])


@only_postgres
def test_an_interruption_after_the_commit_does_not_pass_for_not_done(
    guard: escrow.Guard, shop: Shop, broker: Broker, topic: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    wait = BLOCKING.wait

    # What a task queue's time limit does from its signal handler, at a chosen moment.
    async def interrupted(*arguments: Any) -> object:
        if shop.orders():
            raise OutOfStockError
        return await wait(*arguments)

    with closing(shop.connect()) as db, monkeypatch.context() as patches:
        patches.setattr(BLOCKING, "wait", interrupted)
        with pytest.raises(escrow.OutcomeUnknownError), guard.transaction(db) as txn:
            db.execute("INSERT INTO orders VALUES (1)")
            txn.send(topic, "1")
    assert texts(broker, topic, 1) == ["1"]


@only_postgres
def test_the_drainer_says_why_messages_wait(shop: Shop, caplog: pytest.LogCaptureFixture) -> None:
    with Broker() as broker:
        broker.stop()
        with escrow.Producer(broker.address, "shop") as producer, closing(shop.connect()) as db:
            guard = escrow.Guard(producer, shop.connect, create_table=True, lock_timeout=60)
            guard.run(db, lambda txn: txn.send("orders", "1"))
            shop.query("UPDATE escrow_guard_outbox SET at_ms = at_ms - 61000")
            eventually(lambda: "over a minute, and no broker answers" in caplog.text)
            shop.query("ALTER TABLE escrow_guard_outbox RENAME size TO lost")
            eventually(lambda: 'column "size" does not exist' in caplog.text)
            shop.query("DROP TABLE escrow_guard_outbox")
            eventually(lambda: "has no outbox" in caplog.text)
    assert caplog.text.count("over a minute") == 1


@only_postgres
def test_a_failure_after_the_works_own_commit_does_not_pass_for_not_done(
    guard: escrow.Guard, shop: Shop, topic: str
) -> None:
    shop.query("CREATE TABLE lines (number INTEGER REFERENCES orders INITIALLY DEFERRED)")
    with (
        closing(shop.connect()) as db,
        pytest.raises(escrow.OutcomeUnknownError),
        guard.transaction(db) as txn,
    ):
        db.execute("INSERT INTO orders VALUES (1)")
        txn.send(topic, "1")
        db.commit()
        db.execute("INSERT INTO lines VALUES (99)")
    assert shop.orders() == [1]


@only_sqlite
def test_two_handlers_cannot_begin_on_one_connection(shop: Shop, order: escrow.Delivery) -> None:
    inbox, refusals = escrow.Inbox("billing"), []

    def rival(statement: str) -> None:
        db.set_trace_callback(None)  # It comes just once, before the first handler's BEGIN.
        try:
            inbox.run(db, order, lambda: None)
        except escrow.InvalidArgumentError as error:
            refusals.append(str(error))

    with closing(shop.connect()) as db:
        inbox.create_table(db)
        db.set_trace_callback(rival)
        assert inbox.run(db, order, lambda: None)
    [refusal] = refusals
    assert "needs its own" in refusal
