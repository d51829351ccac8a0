"""The guard and the inbox inside Django's atomic() and a SQLAlchemy session."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import django.db
import pytest
import sqlalchemy
from django.core.signals import request_started
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import escrow
import escrow.django
import escrow.sqlalchemy
from escrow.testing import Broker
from frameworks import Django, Framework, SqlAlchemy
from support import (
    PATIENCE,
    UNHURRIED,
    OutOfStockError,
    Shop,
    eventually,
    only_postgres,
    only_sqlite,
    texts,
)

both = pytest.mark.parametrize("kind", [Django, SqlAlchemy])


class Model(DeclarativeBase):
    pass


class Order(Model):
    __tablename__ = "orders"
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)


@pytest.fixture
def app(kind: type[Framework], shop: Shop, producer: escrow.Producer) -> Iterator[Framework]:
    with closing(kind(shop, producer, **UNHURRIED)) as made:
        yield made


def place(app: Framework, topic: str, number: int) -> None:
    app.execute(f"INSERT INTO orders VALUES ({number})")
    app.send(topic, str(number))


@both
def test_sends_follow_transactions_and_savepoints(
    app: Framework, shop: Shop, broker: Broker, topic: str
) -> None:
    with suppress(OutOfStockError), app.begin():
        with app.savepoint():  # In SQLite, releasing this must not commit.
            place(app, topic, 1)
        raise OutOfStockError
    with app.begin():
        with suppress(OutOfStockError), app.savepoint():
            place(app, topic, 2)
            raise OutOfStockError
        place(app, topic, 3)
        with app.savepoint():
            place(app, topic, 4)
            with suppress(app.error), app.savepoint():
                app.send(topic, "duplicate")
                place(app, topic, 4)
        assert texts(broker, topic) == []
    with app.begin(), suppress(OutOfStockError), app.savepoint():
        place(app, topic, 5)
        raise OutOfStockError

    assert shop.orders() == [3, 4]
    released = broker.messages(topic)
    assert [each.text for each in released] == ["3", "4"]
    assert released[0].transaction_id == released[1].transaction_id


@both
def test_the_inbox_runs_work_once_and_the_work_can_send(
    app: Framework, shop: Shop, broker: Broker, topic: str, order: escrow.Delivery
) -> None:
    def fail() -> None:
        place(app, topic, 1)
        raise OutOfStockError

    def succeed() -> None:
        with suppress(OutOfStockError), app.savepoint():
            fail()
        place(app, topic, 2)

    with pytest.raises(OutOfStockError):
        app.once(order, fail)
    assert len(shop.query("SELECT id FROM escrow_inbox WHERE id LIKE '#failed %'")) == 1
    # Both frameworks have MySQL count the rows that it found, not those that it changed.
    assert [app.once(order, succeed) for _ in range(3)] == [True, False, False]
    assert (shop.orders(), texts(broker, topic)) == ([2], ["2"])
    with pytest.raises((RuntimeError, sqlalchemy.exc.InvalidRequestError)), app.begin():
        app.once(order, succeed)


@both
def test_work_commits_while_the_broker_is_away(kind: type[Framework], shop: Shop) -> None:
    options = {"create_table": True, "lock_timeout": 60, "max_outbox_messages": 2}
    with Broker() as broker:
        broker.stop()
        with (
            escrow.Producer(broker.address, "shop") as producer,
            closing(kind(shop, producer, **options)) as app,
        ):
            for number in 1, 2:
                with app.begin():
                    place(app, "orders", number)
            assert app.guard.broker_away
            assert app.guard.backlog().messages == 2
            with pytest.raises(escrow.OutboxFullError), app.begin():
                place(app, "orders", 3)
            with app.begin():  # It must not commit what the one before has left.
                app.execute("INSERT INTO orders VALUES (4)")
            broker.start()
            assert texts(broker, "orders", 2) == ["1", "2"]
            eventually(lambda: app.guard.backlog() == escrow.Backlog())
            assert shop.orders() == [1, 2, 4]


@both
@only_postgres
def test_nothing_is_sent_if_commit_fails(
    app: Framework, shop: Shop, broker: Broker, topic: str
) -> None:
    shop.query("CREATE TABLE lines (number INTEGER REFERENCES orders INITIALLY DEFERRED)")
    with pytest.raises(app.error), app.begin():
        place(app, topic, 1)
        app.execute("INSERT INTO lines VALUES (99)")
    # Without the guard, this COMMIT would roll back without a word.
    with pytest.raises(app.error, match="aborted"), app.begin():
        place(app, topic, 2)
        with suppress(app.error):
            app.execute("SELECT 1 / 0")
    with app.begin():  # An undecided half would hold up its ordering key.
        place(app, topic, 3)
    assert (shop.orders(), texts(broker, topic, 1)) == ([3], ["3"])


@only_sqlite
@pytest.mark.parametrize("kind", [Django])
def test_djangos_silent_cases(
    app: Django, shop: Shop, broker: Broker, topic: str, order: escrow.Delivery
) -> None:
    def doomed() -> None:
        place(app, topic, 1)
        django.db.transaction.set_rollback(True, app.alias)

    with pytest.raises(escrow.InvalidArgumentError, match="atomic"):
        app.send(topic, "no transaction")
    with app.begin():
        doomed()
    with pytest.raises(escrow.RolledBackError):
        app.once(order, doomed)
    assert (shop.orders(), texts(broker, topic)) == ([], [])


@only_sqlite
@pytest.mark.parametrize("kind", [Django])
def test_djangos_guard_touches_no_database_before_a_request(
    app: Django, shop: Shop, producer: escrow.Producer
) -> None:
    made = "SELECT name FROM sqlite_master WHERE name = 'lazy'"
    with escrow.django.Guard(producer, app.alias, table="lazy", **UNHURRIED):
        assert shop.query(made) == []
        request_started.send(None)
        assert shop.query(made) == ["lazy"]


@only_postgres
@pytest.mark.parametrize("kind", [SqlAlchemy])
def test_sqlalchemys_silent_cases(
    app: SqlAlchemy, shop: Shop, broker: Broker, topic: str, order: escrow.Delivery
) -> None:
    app.session.add(Order(number=1))
    app.send(topic, "1")
    app.session.commit()
    app.send(topic, "closed without a commit")
    app.session.close()
    app.session.add(Order(number=1))
    app.send(topic, "the last flush fails")
    with pytest.raises(sqlalchemy.exc.IntegrityError):
        app.session.commit()
    app.session.rollback()

    with Session(app.engine.execution_options(isolation_level="AUTOCOMMIT")) as session:
        with pytest.raises(escrow.InvalidArgumentError, match="autocommit"):
            app.inbox.run(session, order, lambda session: None)
        with pytest.raises(escrow.InvalidArgumentError, match="autocommit"):
            app.guard.send(session, topic, "no transaction")
    assert (shop.orders(), texts(broker, topic)) == ([1], ["1"])


@pytest.mark.parametrize("shop", ["postgresql", "sqlite"], indirect=True)
def test_a_django_project_can_run_its_tests(shop: Shop, broker: Broker, topic: str) -> None:
    url = shop.url
    database = {
        "ENGINE": f"django.db.backends.{shop.kind.replace('sqlite', 'sqlite3')}",
        "NAME": url.database,
        "USER": url.username,
        "HOST": url.host,
        "PORT": url.port,
        "TEST": {"NAME": url.database + topic},
    }
    env = {
        "SHOP_DATABASE": json.dumps(database),
        "SHOP_BROKER": broker.address,
        "SHOP_TOPIC": topic,
    }
    project = Path(__file__).with_name("django_shop.py")
    subprocess.run(
        [sys.executable, project], env=os.environ | env, check=True, timeout=5 * PATIENCE
    )
    assert texts(broker, topic, 1) == ["committed"]


@only_postgres
@pytest.mark.parametrize("kind", [SqlAlchemy])
def test_sqlalchemys_inbox_records_only_whole_and_committed_work(
    app: SqlAlchemy, shop: Shop, order: escrow.Delivery
) -> None:
    def bill(session: Session, between: str = "flush") -> None:
        session.add(Order(number=1))
        getattr(session, between)()
        session.add(Order(number=2))

    with pytest.raises(escrow.InvalidArgumentError, match="flush"):
        app.inbox.run(app.session, order, lambda session: bill(session, "commit"))
    with app.engine.connect() as connection:
        connection.begin()
        with pytest.raises(escrow.InvalidArgumentError, match="in a transaction"):
            app.inbox.run(Session(connection), order, bill)
        in_a_test = Session(connection, join_transaction_mode="create_savepoint")
        assert app.inbox.run(in_a_test, order, bill)
    assert shop.orders() == []
    assert app.inbox.run(app.session, order, bill)
    assert shop.orders() == [1, 2]


@only_postgres
def test_a_send_joins_the_transaction_of_the_sessions_models(
    shop: Shop, broker: Broker, producer: escrow.Producer, topic: str
) -> None:
    engine = sqlalchemy.create_engine(shop.url.set(drivername="postgresql+psycopg"))
    strict = engine.execution_options(isolation_level="SERIALIZABLE")
    guard = escrow.sqlalchemy.Guard(producer, engine, **UNHURRIED)
    with Session(binds={Model: strict}) as session, session.begin():
        session.add(Order(number=1))
        guard.send(session, topic, "1")
    writers = "SELECT xmin::text FROM orders INTERSECT SELECT xmin::text FROM escrow_guard"
    assert (len(shop.query(writers)), texts(broker, topic)) == (1, ["1"])
    with pytest.raises(escrow.InvalidArgumentError, match="several binds"):
        guard.send(Session(engine, binds={Model: strict}), topic, "2")
    engine.dispose()


@only_postgres
def test_an_async_session(
    shop: Shop, broker: Broker, producer: escrow.Producer, topic: str, order: escrow.Delivery
) -> None:
    engine = create_async_engine(shop.url.set(drivername="postgresql+psycopg"))
    guard = escrow.sqlalchemy.Guard(producer, engine.sync_engine, connect=shop.connect, **UNHURRIED)
    inbox = escrow.sqlalchemy.Inbox("billing")

    def bill(session: Session) -> None:
        session.add(Order(number=2))
        guard.send(session, topic, "2")

    async def main() -> None:
        async with AsyncSession(engine) as session:
            await session.run_sync(inbox.create_table)
            async with session.begin():
                session.add(Order(number=1))
                await session.run_sync(guard.send, topic, "1")
            assert [await session.run_sync(inbox.run, order, bill) for _ in "12"] == [True, False]
        await engine.dispose()

    asyncio.run(main())
    assert (shop.orders(), texts(broker, topic)) == ([1, 2], ["1", "2"])
