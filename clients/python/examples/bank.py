"""Money moves from one bank's database to another's, exactly once.

Kill any process at any time, start it again, and the books balance. The C++ example's `bank open`
makes the tables, and its `bank audit` adds them up.
"""

import argparse
import random
import sys
import time
from typing import Any

import psycopg

import escrow

ACCOUNTS = 10


def book(db: psycopg.Connection[Any], id: str, account: int, amount: int) -> None:
    # Nothing here would stop a transfer from being booked twice.
    db.execute("INSERT INTO transfers VALUES (%s, %s)", [id, amount])
    db.execute("UPDATE accounts SET balance = balance + %s WHERE number = %s", [amount, account])


def pay(url: str, broker: str) -> None:
    """Pay random amounts to the other bank, until killed."""
    with psycopg.connect(url) as db, escrow.Producer(broker, "paying-bank") as producer:
        guard = escrow.Guard(producer, lambda: psycopg.connect(url), create_table=True)
        while True:
            payer, payee = random.choices(range(ACCOUNTS), k=2)
            amount = random.randint(1, 100)
            with guard.transaction(db) as txn:
                book(db, txn.id, payer, -amount)
                txn.send("transfers", str(amount), keys=[str(payee)])
            time.sleep(random.uniform(0, 0.02))  # Customers are slower than this loop.


def receive(url: str, broker: str) -> None:
    """Credit them, until killed."""
    with psycopg.connect(url) as db, escrow.Consumer(broker, "receiving-bank") as consumer:
        inbox = escrow.Inbox(consumer.group)
        inbox.create_table(db)

        def credit(transfer: escrow.Delivery) -> None:
            payee, amount = int(transfer.keys[0]), int(transfer.text)
            inbox.run(db, transfer, lambda: book(db, transfer.id, payee, amount))

        consumer.subscribe("transfers", credit, lease=1).serve()


def main() -> None:
    parser = argparse.ArgumentParser("bank", description=__doc__)
    verbs = parser.add_subparsers(required=True)
    for run in pay, receive:
        verb = verbs.add_parser(run.__name__, help=run.__doc__)
        verb.add_argument("url", help="postgresql://...")
        verb.add_argument("broker", help="HOST:PORT")
        verb.set_defaults(run=run)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments.url, arguments.broker)
    except (escrow.EscrowError, psycopg.Error) as error:
        sys.exit(f"bank: {error}")


if __name__ == "__main__":
    main()
