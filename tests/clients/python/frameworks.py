"""Django and SQLAlchemy behind one interface, so that the same cases test both."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import django
import django.db
import pymysql
import sqlalchemy
from django.conf import settings
from sqlalchemy.orm import Session

import escrow
import escrow.django
import escrow.sqlalchemy
from support import PATIENCE, Shop

pymysql.install_as_MySQLdb()
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.dummy"}})
django.setup()


class Django:
    error = django.db.Error

    def __init__(self, shop: Shop, producer: escrow.Producer, **options: Any) -> None:
        url, self.alias = shop.url, str(id(self)) + shop.conninfo
        driver_options = {"mysql": {"ssl_disabled": True}, "sqlite": {"timeout": PATIENCE}}
        databases = django.db.connections.settings
        databases[self.alias] = databases["default"] | {
            "ENGINE": f"django.db.backends.{shop.kind.replace('sqlite', 'sqlite3')}",
            "NAME": url.database,
            "USER": url.username,
            "HOST": url.host,
            "PORT": url.port,
            "OPTIONS": driver_options.get(shop.kind, dict(url.query)),
        }
        self.guard = escrow.django.Guard(producer, self.alias, **options)
        self.guard.start()
        self.inbox = escrow.django.Inbox("billing", self.alias)
        self.inbox.create_table()

    def close(self) -> None:
        self.guard.close()
        django.db.connections[self.alias].close()

    def begin(self) -> AbstractContextManager[object]:
        return django.db.transaction.atomic(self.alias)

    savepoint = begin

    def execute(self, sql: str) -> None:
        django.db.connections[self.alias].cursor().execute(sql)

    def send(self, topic: str, body: str) -> None:
        self.guard.send(topic, body, ordering_key="customer")

    def once(self, order: escrow.Delivery, work: Callable[[], object]) -> bool:
        return self.inbox.once(lambda delivery: work())(order)


class SqlAlchemy:
    error = sqlalchemy.exc.DBAPIError

    def __init__(self, shop: Shop, producer: escrow.Producer, **options: Any) -> None:
        driver, connect_args = {
            "postgresql": ("psycopg", {}),
            "mysql": ("pymysql", {"ssl_disabled": True}),
            "sqlite": ("pysqlite", {"timeout": PATIENCE}),
        }[shop.kind]
        # The guard must do without the pool's only connection.
        self.engine = sqlalchemy.create_engine(
            shop.url.set(drivername=f"{shop.kind}+{driver}"),
            connect_args=connect_args,
            pool_size=1,
            max_overflow=0,
        )
        self.session = Session(self.engine)
        self.guard = escrow.sqlalchemy.Guard(producer, self.engine, **options)
        self.inbox = escrow.sqlalchemy.Inbox("billing")
        self.inbox.create_table(self.session)

    def close(self) -> None:
        self.session.close()
        self.engine.dispose()

    def begin(self) -> AbstractContextManager[object]:
        return self.session.begin()

    def savepoint(self) -> AbstractContextManager[object]:
        return self.session.begin_nested()

    def execute(self, sql: str) -> None:
        self.session.execute(sqlalchemy.text(sql))

    def send(self, topic: str, body: str) -> None:
        self.guard.send(self.session, topic, body, ordering_key="customer")

    def once(self, order: escrow.Delivery, work: Callable[[], object]) -> bool:
        return self.inbox.run(self.session, order, lambda session: work())


Framework = Django | SqlAlchemy
