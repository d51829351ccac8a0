"""Lets the conformance suite drive this library. See clients/conformance/README.md."""

import base64
import itertools
import json
import os
import sqlite3
import sys
import threading
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, propagate, trace

import escrow

Json = dict[str, Any]

EPOCH = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)


def connect(url: str) -> Any:
    # Importing a driver takes longer than most cases.
    if url.startswith("sqlite:"):
        return sqlite3.connect(url.removeprefix("sqlite:"), timeout=60)
    if url.startswith("postgresql:"):
        import psycopg

        return psycopg.connect(url, prepare_threshold=None)
    import pymysql

    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port or 3306,
        user=parts.username,
        database=parts.path[1:],
        # As Django and SQLAlchemy connect.
        client_flag=pymysql.constants.CLIENT.FOUND_ROWS,
        ssl_disabled=True,
    )


def connection_options(command: Json) -> escrow.ConnectionOptions:
    return {
        "request_timeout": command["request_timeout_ms"] / 1000,
        "access_key": command.get("access_key", ""),
        "secret": command.get("secret", ""),
        "tls": escrow.Tls(ca_file=command["ca_file"]) if "ca_file" in command else False,
    }


def attributes_of(message: Json) -> escrow.Attributes:
    attributes: escrow.Attributes = {
        "tag": message["tag"],
        "keys": message["keys"],
        "properties": message["properties"],
        "ordering_key": message["ordering_key"],
    }
    if due_ms := message.get("deliver_at_ms"):
        attributes["deliver_at"] = EPOCH + due_ms * MILLISECOND
    if expiry_ms := message.get("expires_at_ms"):
        attributes["expires_at"] = EPOCH + expiry_ms * MILLISECOND
    if ttl_ms := message.get("ttl_ms"):
        attributes["ttl"] = ttl_ms * MILLISECOND
    if event := message.get("event"):
        attributes["event"] = escrow.Event(**event | {"fingerprint": int(event["fingerprint"])})
    return attributes


def json_of(delivery: escrow.Delivery) -> Json:
    names = "topic", "tag", "keys", "properties", "ordering_key"
    message = {name: getattr(delivery, name) for name in names}
    message["body"] = base64.b64encode(delivery.body).decode()
    if delivery.expires_at:
        message["expires_at_ms"] = (delivery.expires_at - EPOCH) // MILLISECOND
    if event := delivery.event:
        message["event"] = {name: getattr(event, name) for name in ("source", "id", "type")}
        message["event"]["fingerprint"] = str(event.fingerprint)
    return message


def traced(command: Json) -> AbstractContextManager[object]:
    if "trace" not in command:
        return nullcontext()
    return trace.use_span(trace.get_current_span(propagate.extract(command["trace"])))


def inbox_of(command: Json) -> escrow.Inbox:
    return escrow.Inbox(command["group"], horizon=command["horizon_ms"] / 1000)


class Adapter:
    """Each `op_NAME` serves that command, and returns what its reply adds."""

    def __init__(self) -> None:
        self._output = threading.Lock()
        self._tokens = itertools.count(1)
        self._producers: dict[str, escrow.Producer] = {}
        self._guards: dict[str, escrow.Guard] = {}
        self._consumers: dict[str, escrow.Consumer] = {}
        self._subscriptions: dict[str, escrow.Subscription] = {}
        self._holds: dict[int, Future[Json]] = {}
        self._held: dict[int, escrow.Delivery] = {}

    def write(self, line: Json) -> None:
        with self._output:
            print(json.dumps(line), flush=True)

    def serve(self, command: Json) -> None:
        try:
            with traced(command):
                reply = {"outcome": "ok"} | (getattr(self, f"op_{command['op']}")(command) or {})
        except Exception as error:
            unknown = isinstance(error, escrow.OutcomeUnknownError)
            reply = {"outcome": "unknown" if unknown else "not_done", "error": str(error)}
        self.write({"ref": command["ref"]} | reply)

    def op_open(self, command: Json) -> None:
        producer = escrow.Producer(
            command["brokers"], command["group"], **connection_options(command)
        )
        if options := command.get("guard"):
            try:
                self._guards[command["client"]] = escrow.Guard(
                    producer,
                    lambda: connect(options["database"]),
                    table=options["table"],
                    create_table=options["create_table"],
                    prepare_timeout=options["prepare_timeout_ms"] / 1000,
                    lock_timeout=options["lock_timeout_ms"] / 1000,
                    horizon=options["horizon_ms"] / 1000,
                    max_outbox_messages=options["max_outbox_messages"],
                    max_outbox_bytes=options["max_outbox_bytes"],
                )
            except Exception:
                producer.close()
                raise
        self._producers[command["client"]] = producer

    def op_send(self, command: Json) -> Json:
        sent = self._producers[command["client"]].send_batch(
            escrow.Message(each["topic"], base64.b64decode(each["body"]), **attributes_of(each))
            for each in command["messages"]
        )
        return {"id": sent.id}

    def op_transact(self, command: Json) -> Json:
        def work(txn: escrow.Transaction) -> Json:
            self._take_steps(command, db, txn)
            return {"id": txn.id}

        isolation = command.get("isolation", "").replace("_", " ") or None
        with closing(connect(command["database"])) as db:
            return self._guards[command["client"]].run(db, work, isolation=isolation)

    def op_backlog(self, command: Json) -> Json:
        backlog = self._guards[command["client"]].backlog()
        return {"messages": backlog.messages, "bytes": backlog.bytes, "refused": backlog.refused}

    def op_prune(self, command: Json) -> None:
        self._guards[command["client"]].prune()

    def op_subscribe(self, command: Json) -> Json:
        def handle(delivery: escrow.Delivery) -> None:
            headers: dict[str, str] = {}
            propagate.inject(headers, context.get_current())
            event = {
                "id": delivery.id,
                "attempt": delivery.attempt,
                "delivery_count": delivery.delivery_count,
                "message": json_of(delivery),
            }
            resume = self._hold(command, event | ({"trace": headers} if headers else {}), delivery)
            if resume["then"] == "retry":
                raise escrow.Retry(resume["delay_ms"] / 1000)
            if resume["then"] == "reject":
                raise escrow.Reject(resume["reason"])
            if resume["then"] == "throw":
                raise RuntimeError(resume["reason"])

        consumer = escrow.Consumer(
            command["brokers"], command["group"], **connection_options(command)
        )
        topic = command.get("topic") or escrow.temporary_topic()
        try:
            subscription = consumer.subscribe(
                topic,
                handle,
                concurrency=command["concurrency"],
                lease=command["lease_ms"] / 1000,
                tags=command.get("tags", ""),
                sql=command.get("sql", ""),
                jms=command.get("jms", ""),
                leave_unmatched=command.get("leave_unmatched", False),
                return_on_disconnect=command.get("return_on_disconnect", False),
                exclusive=command.get("exclusive", False),
                temporary=command.get("temporary", False),
                linger=command["linger_ms"] / 1000,
            )
        except Exception:
            consumer.close()
            raise
        self._consumers[command["client"]] = consumer
        self._subscriptions[command["client"]] = subscription
        return {"topic": topic}

    def op_wait(self, command: Json) -> None:
        self._subscriptions.pop(command["client"]).wait()

    def op_inbox(self, command: Json) -> Json:
        def work(txn: escrow.Transaction | None = None) -> None:
            self._take_steps(command, db, txn)

        inbox, delivery = inbox_of(command), self._held[command["token"]]
        with closing(connect(command["database"])) as db:
            if "client" in command:
                ran = inbox.run_guarded(self._guards[command["client"]], db, delivery, work)
            else:
                ran = inbox.run(db, delivery, work)
        return {"repeated": not ran}

    def op_prune_inbox(self, command: Json) -> None:
        with closing(connect(command["database"])) as db:
            inbox_of(command).prune(db)

    def op_resume(self, command: Json) -> None:
        self._held.pop(command["token"], None)
        self._holds.pop(command["token"]).set_result(command)

    def op_close(self, command: Json) -> None:
        name = command["client"]
        self._guards.pop(name, None)
        (self._producers.pop(name, None) or self._consumers.pop(name)).close()

    def _take_steps(self, command: Json, db: Any, txn: escrow.Transaction | None) -> None:
        for step in command["steps"]:
            match step:
                case {"sql": sql}:
                    db.cursor().execute(sql)
                case {"try_sql": sql}:
                    with suppress(Exception):
                        db.cursor().execute(sql)
                case {"send": message} if txn:
                    body = base64.b64decode(message["body"])
                    txn.send(message["topic"], body, **attributes_of(message))
                case {"hold": _}:
                    self._hold(command, {})
                case _:
                    raise RuntimeError(step["fail"])

    def _hold(self, command: Json, event: Json, delivery: escrow.Delivery | None = None) -> Json:
        token = next(self._tokens)
        resumed = self._holds[token] = Future()
        if delivery:
            self._held[token] = delivery
        self.write({"ref": command["ref"], "token": token} | event)
        return resumed.result()


def main() -> None:
    adapter = Adapter()
    adapter.write({"databases": ["postgresql", "mysql", "sqlite"]})
    for line in sys.stdin.buffer:
        threading.Thread(target=adapter.serve, args=[json.loads(line)], daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main()
