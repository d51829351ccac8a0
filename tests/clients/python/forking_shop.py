"""An order service that connects, and sends, before its server forks."""

import os
from collections.abc import Callable
from typing import Any

import psycopg

import escrow

URL, TOPIC = os.environ["SHOP_URL"], os.environ["SHOP_TOPIC"]
producer = escrow.Producer(os.environ["SHOP_BROKER"], TOPIC)
guard = escrow.Guard(producer, lambda: psycopg.connect(URL), create_table=True)


def place(number: int) -> None:
    with psycopg.connect(URL) as db, guard.transaction(db) as txn:
        db.execute("INSERT INTO orders VALUES (%s)", [number])
        txn.send(TOPIC, str(number), keys=str(os.getpid()))


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    place(int(environ["QUERY_STRING"]))
    start_response("204 No Content", [])
    return []


place(0)
