"""Sends, halves, pulls and subscriptions, as far as they are particular to Python."""

import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest

import escrow
from escrow._session.requests import RequestTable
from escrow.testing import Broker
from support import LIBRARY, PATIENCE, OutOfStockError, eventually, texts


def test_a_message_keeps_its_attributes(
    producer: escrow.Producer, consumer: escrow.Consumer, topic: str
) -> None:
    event = escrow.Event(source="/shop", type="placed", fingerprint=2**64 - 1)
    sent = producer.send(topic, "tée", tag="new", keys="17", properties={"a": "b"}, event=event)
    assert sent.placements == [escrow.Placement(topic, 0, duplicate=False)]
    assert producer.send(topic, b"", event=event).placements[0].duplicate

    [got] = consumer.pull(topic, wait=PATIENCE)
    assert (got.id, got.text, got.tag, got.keys) == (sent.id, "tée", "new", ["17"])
    assert (got.properties, got.event, got.attempt) == ({"a": "b"}, event, 1)
    consumer.extend(got, lease=timedelta(minutes=5))
    consumer.retry(got, delay=0)
    [again] = consumer.pull(topic, wait=PATIENCE)
    with pytest.raises(escrow.LeaseLostError):
        consumer.ack(got)
    consumer.ack(again)
    assert consumer.pull(topic, wait=0) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"topic": "a b"}, "illegal topic name"),
        ({"topic": "rmq_sys_x"}, "broker's own"),
        ({"body": bytes((4 << 20) + 1)}, "body"),
        ({"ordering_key": "é" * 129}, "ordering_key"),
        ({"properties": {"a": "x" * (32 << 10)}}, "properties"),
        ({"deliver_at": datetime(2030, 1, 1)}, "time zone"),
        ({"deliver_at": datetime.max.replace(tzinfo=UTC)}, "366 days"),
        ({"delay": float("nan")}, "delay"),
        ({"ttl": 0}, "ttl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_names_the_cause(arguments: dict[str, Any], cause: str) -> None:
    with pytest.raises(escrow.InvalidArgumentError, match=cause):
        escrow.Message(**{"topic": "orders", "body": ""} | arguments)


def test_a_delayed_message_can_be_recalled(producer: escrow.Producer, topic: str) -> None:
    delayed = producer.send(topic, "later", delay=timedelta(days=1))
    assert delayed.placements[0].offset is None
    producer.recall(delayed.id)
    with pytest.raises(escrow.NotDoneError):
        producer.recall(producer.send(topic, "now").id)


def test_a_half_commits_with_its_block_and_a_failed_one_is_left_to_the_check(topic: str) -> None:
    def on_check(check: escrow.Check) -> bool | None:
        return True if check.messages[0].text == "checked" else None

    with (
        Broker("--check-after=100ms", "--check-interval=100ms") as broker,
        escrow.Producer(broker.address, "shop", on_check=on_check) as producer,
    ):
        with producer.prepare(escrow.Message(topic, "committed")):
            assert texts(broker, topic) == []
        with producer.prepare(escrow.Message(topic, "dropped")) as half:
            half.rollback()
        with pytest.raises(escrow.ConflictError):
            half.commit()
        with pytest.raises(OutOfStockError), producer.prepare(escrow.Message(topic, "checked")):
            raise OutOfStockError
        assert texts(broker, topic, 2) == ["committed", "checked"]


def test_a_send_without_a_broker_is_not_done(topic: str) -> None:
    with Broker() as broker:
        broker.stop()
        with escrow.Producer(broker.address, "shop", request_timeout=0.1) as producer:
            assert not producer.connected
            with pytest.raises(escrow.UnavailableError, match=broker.address):
                producer.send(topic, "lost")
        with pytest.raises(escrow.ClosedError):
            producer.send(topic, "late")


def test_a_missing_secret_file_is_named(broker: Broker, tmp_path: Path) -> None:
    with pytest.raises(escrow.InvalidArgumentError, match="absent"):
        escrow.Producer(broker.address, "shop", access_key="k", secret_file=tmp_path / "absent")


def test_mutual_tls_with_another_server_name(tmp_path: Path, topic: str) -> None:
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=shop"
    files = "-addext", "subjectAltName=DNS:shop.test", "-out", pem, "-keyout", key
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    tls = escrow.Tls(ca_file=pem, certificate_file=pem, key_file=key, server_name="shop.test")

    with Broker(f"--tls-cert={pem}", f"--tls-key={key}", f"--tls-client-ca={pem}") as broker:
        with escrow.Producer(broker.address, "shop", tls=tls, connect_timeout=PATIENCE) as producer:
            assert producer.send(topic, "secret").placements[0].offset == 0
        for wrong in replace(tls, server_name="other.test"), replace(tls, ca_file=None):
            with escrow.Producer(broker.address, "shop", tls=wrong) as producer:
                assert not producer.connected


def test_the_benchmarks_load_prints_its_rate(broker: Broker) -> None:
    load = sys.executable, LIBRARY / "bench/load.py", broker.address
    ran = subprocess.run([*load, "--warm-up=0", "--duration=0.1"], check=True, capture_output=True)
    assert re.fullmatch(rb"\d+ transactions/s\n", ran.stdout)


def test_a_handler_that_never_ran_acknowledges_nothing(
    producer: escrow.Producer, consumer: escrow.Consumer, topic: str
) -> None:
    attempts = []

    async def coroutine(delivery: escrow.Delivery) -> None: ...

    def generator() -> Iterator[None]:
        yield

    def handler(delivery: escrow.Delivery) -> object:
        attempts.append(delivery.attempt)
        return coroutine(delivery) if delivery.attempt == 1 else generator()

    with pytest.raises(escrow.InvalidArgumentError, match="AsyncConsumer"):
        consumer.subscribe(topic, coroutine)
    producer.send(topic, "order")
    with consumer.subscribe(topic, handler):
        eventually(lambda: 2 in attempts)


def test_a_replay_filters_and_shows_why_dead_letters_died(
    producer: escrow.Producer, consumer: escrow.Consumer, order: escrow.Delivery
) -> None:
    def handler(delivery: escrow.Delivery) -> None:
        raise escrow.Reject from KeyError("sku")

    consumer.reject(order, reason="no \ud800 ink")
    producer.send(order.topic, "second", tag="paid")
    with consumer.subscribe(order.topic, handler):
        eventually(lambda: consumer.read(f"%DLQ%{consumer.group}").end_offset == 2)
    assert [each.death for each in consumer.read(f"%DLQ%{consumer.group}").deliveries] == [
        escrow.Death("rejected", 1, "no ? ink"),
        escrow.Death("rejected", 1, "KeyError: 'sku'"),
    ]
    paid = consumer.read(order.topic, jms="JMSType = 'paid'")
    assert [each.text for each in paid.deliveries] == ["second"]


def test_sigterm_ends_serve_after_the_running_handler(
    producer: escrow.Producer, consumer: escrow.Consumer, topic: str
) -> None:
    before, finished = signal.getsignal(signal.SIGTERM), threading.Event()

    def handler(delivery: escrow.Delivery) -> None:
        eventually(lambda: signal.getsignal(signal.SIGTERM) is not before)
        # The system may give a signal to any thread, which does not wake the main one.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        eventually(lambda: signal.getsignal(signal.SIGTERM) is before)
        finished.set()

    subscription = consumer.subscribe(topic, handler, lease=3600)
    producer.send_batch(escrow.Message(topic, text) for text in ("first", "second"))
    subscription.serve()
    assert finished.is_set()
    assert [each.text for each in consumer.pull(topic, wait=PATIENCE)] == ["second"]


def test_a_retry_whose_reply_was_lost_does_not_pass_for_not_done(
    broker: Broker,
    consumer: escrow.Consumer,
    order: escrow.Delivery,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    answer = RequestTable.answer

    def lose_replies_until_it_is_taken(table: RequestTable, reply: Any, *rest: Any) -> None:
        if reply.HasField("nack"):
            if taken.done():
                monkeypatch.undo()
            raise ConnectionResetError
        answer(table, reply, *rest)

    with escrow.Consumer(broker.address, consumer.group) as rival, ThreadPoolExecutor() as threads:
        taken = threads.submit(rival.pull, order.topic, wait=PATIENCE, lease=3600)
        monkeypatch.setattr(RequestTable, "answer", lose_replies_until_it_is_taken)
        with pytest.raises(escrow.OutcomeUnknownError, match="repeat was refused"):
            consumer.retry(order, delay=0)
    assert [each.id for each in taken.result()] == [order.id]
    with pytest.raises(escrow.LeaseLostError):
        consumer.retry(order)
