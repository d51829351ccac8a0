"""Real brokers and databases. Run under with-databases, with escrow-broker on the PATH."""

import os
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import make_url

import escrow
from escrow.testing import Broker
from support import PATIENT, Shop


@pytest.fixture(scope="session")
def broker() -> Iterator[Broker]:
    # It checks back only on a producer that has gone, so a release is the library's own doing.
    with Broker("--check-after=1h") as shared:
        yield shared


@pytest.fixture
def topic() -> str:
    return f"t{uuid.uuid4().hex}"


@pytest.fixture
def producer(broker: Broker, topic: str) -> Iterator[escrow.Producer]:
    with escrow.Producer(broker.address, topic, **PATIENT) as connected:
        yield connected


@pytest.fixture
def consumer(broker: Broker, topic: str) -> Iterator[escrow.Consumer]:
    with escrow.Consumer(broker.address, topic, **PATIENT) as connected:
        yield connected


@pytest.fixture
def order(producer: escrow.Producer, consumer: escrow.Consumer, topic: str) -> escrow.Delivery:
    producer.send(f"{topic}-in", "order")
    return consumer.pull(f"{topic}-in", wait=120, lease=3600)[0]


@pytest.fixture(params=["postgresql", "mysql", "sqlite"])
def shop(request: pytest.FixtureRequest, topic: str, tmp_path: Path) -> Shop:
    """A new database with the table `orders`."""
    if request.param == "sqlite":
        made = Shop(make_url(f"sqlite:///{tmp_path}/shop.db"))
    else:
        variable = {"postgresql": "TEST_POSTGRES_URL", "mysql": "TEST_MYSQL_URL"}[request.param]
        server = Shop(make_url(os.environ[variable]))
        if request.param == "mysql":
            server.query(f"CREATE DATABASE {topic}")
            made = Shop(server.url.set(database=topic))
        else:  # A schema is much cheaper than a database.
            server.query(f"CREATE SCHEMA {topic}")
            made = Shop(server.url.update_query_dict({"options": f"-csearch_path={topic}"}))
    with closing(made.connect(autocommit=True)) as db:
        db.cursor().execute("CREATE TABLE orders (number INTEGER PRIMARY KEY)")
    return made
