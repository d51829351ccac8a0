"""A Django project with a guard, which runs its own tests as `manage.py test` would."""

import json
import os

import django
from django.conf import settings
from django.core.management import call_command
from django.core.signals import request_started
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

import escrow
import escrow.django

settings.configure(DATABASES={"default": json.loads(os.environ["SHOP_DATABASE"])})
django.setup()

producer = escrow.Producer(os.environ["SHOP_BROKER"], os.environ["SHOP_TOPIC"])
guard = escrow.django.Guard(
    producer, create_table=True, prepare_timeout=120, release_wait=120, lock_timeout=60
)


@transaction.atomic
def place(item: str) -> None:
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS items (name TEXT)")
    connection.cursor().execute("INSERT INTO items VALUES (%s)", [item])
    guard.send(os.environ["SHOP_TOPIC"], item)


class NeverCommits(TestCase):
    def test_place(self) -> None:
        place("rolled back")
        with self.assertRaises(escrow.InvalidArgumentError):
            guard.send("no topic's name", "")


class Commits(TransactionTestCase):
    def test_place(self) -> None:
        request_started.send(None)
        place("committed")


call_command("test", "__main__", interactive=False)
