"""The shop of ../shop.h on RocketMQ's gRPC client for Python, with its default settings but one."""

import sys
import threading
import time

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    Transaction,
    TransactionChecker,
    TransactionResolution,
)
from rocketmq.v5.util import Misc

# The client would otherwise learn its own address by aiming a socket at a public DNS server.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")

# A busy machine outlasts the default of 3 seconds.
CONFIGURATION = ClientConfiguration(sys.argv[1], Credentials(), request_timeout=20)
IS_VICTIM = sys.argv[2] == "victim"
restarted = threading.Event()


def say(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def order(body: str) -> Message:
    message = Message()
    message.topic = "orders"
    message.body = body.encode()
    message.tag = "new"
    message.keys = "17"
    message.add_property("color", "red")
    return message


def describe(message: Message) -> str:
    keys = " ".join(message.keys)
    return f"{message.body.decode()}: {message.tag} {keys} {message.properties['color']}"


class Checker(TransactionChecker):
    def check(self, message: Message) -> int:
        if IS_VICTIM or (message.body == b"late" and not restarted.is_set()):
            return TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED
        if message.body in (b"unpaid", b"rolled back"):
            return TransactionResolution.ROLLBACK
        return TransactionResolution.COMMIT


class Billing(MessageListener):
    def consume(self, message: Message) -> ConsumeResult:
        if message.body == b"flaky" and message.delivery_attempt == 1:
            return ConsumeResult.FAILURE
        say(f"received {describe(message)}")
        if IS_VICTIM:
            threading.Event().wait()
        if message.body == b"restarted":
            restarted.set()
        return ConsumeResult.SUCCESS


def start_producer() -> Producer:
    producer = Producer(CONFIGURATION, ["orders"], Checker())
    producer.startup()
    return producer


def prepare(producer: Producer, body: str) -> Transaction:
    transaction = producer.begin_transaction()
    producer.send(order(body), transaction)
    return transaction


def prepare_once_connected(producer: Producer, body: str) -> Transaction:
    while True:
        try:
            return prepare(producer, body)
        except Exception as error:
            print(error, file=sys.stderr)
            time.sleep(0.2)


def audit_one() -> None:
    consumer = SimpleConsumer(CONFIGURATION, "audit", {"orders": FilterExpression()})
    consumer.startup()
    [message] = consumer.receive(1, 30)
    consumer.ack(message)
    say(f"audited {describe(message)}")


def main() -> None:
    PushConsumer(CONFIGURATION, "billing", Billing(), {"orders": FilterExpression()}).startup()
    producer = start_producer()
    if IS_VICTIM:
        producer.send(order("held"))
        prepare(producer, "paid")
        prepare(producer, "unpaid")
    else:
        audit_one()
        producer.send(order("flaky"))
        prepare(producer, "committed").commit()
        prepare(producer, "rolled back").rollback()
        prepare(producer, "late")
    say("prepared")

    restarted.wait()
    prepare_once_connected(producer, "after").commit()
    # The first one takes up to 10 minutes to reopen the stream on which checks come.
    start_producer()
    threading.Event().wait()


main()
