import select
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
import pymysql
import pytest
from sqlalchemy import URL

from escrow.testing import Broker

LIBRARY = Path(__file__).parents[3] / "clients/python"
PATIENCE = 120
PATIENT = {"connect_timeout": PATIENCE, "request_timeout": PATIENCE}
# So that a slow machine does not send a transaction through the outbox, or leave it to a check.
UNHURRIED = {
    "create_table": True,
    "prepare_timeout": PATIENCE,
    "release_wait": PATIENCE,
    "lock_timeout": 60,
}

only_postgres = pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
only_sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)


@dataclass
class Shop:
    url: URL

    @property
    def kind(self) -> str:
        return self.url.drivername

    @property
    def conninfo(self) -> str:
        return self.url.render_as_string(hide_password=False)

    def connect(self, *, autocommit: bool = False) -> Any:
        url = self.url
        if self.kind == "postgresql":
            return psycopg.connect(self.conninfo, autocommit=autocommit)
        if self.kind == "mysql":
            where = url.translate_connect_args(username="user")
            return pymysql.connect(**where, autocommit=autocommit, ssl_disabled=True)
        return sqlite3.connect(url.database, PATIENCE, isolation_level=None if autocommit else "")

    def query(self, sql: str) -> list[Any]:
        with closing(self.connect(autocommit=True)) as db:
            cursor = db.cursor()
            cursor.execute(sql)
            return [row[0] for row in cursor.fetchall()] if cursor.description else []

    def orders(self) -> list[int]:
        return self.query("SELECT number FROM orders ORDER BY number")


class OutOfStockError(Exception):
    pass


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.05)


def texts(broker: Broker, topic: str, at_least: int = 0) -> list[str]:
    return [each.text for each in broker.messages(topic, at_least=at_least, timeout=PATIENCE)]


def next_line(process: subprocess.Popen[bytes]) -> str:
    """Of a process whose output is an unbuffered pipe."""
    assert select.select([process.stdout], [], [], PATIENCE)[0], "the process printed nothing"
    return process.stdout.readline().decode().rstrip("\n")
