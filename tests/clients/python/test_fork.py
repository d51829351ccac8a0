import http.client
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import escrow
from escrow.testing import Broker
from support import PATIENCE, UNHURRIED, Shop, only_postgres

pytestmark = only_postgres


@pytest.fixture
def env(broker: Broker, shop: Shop, topic: str) -> dict[str, str]:
    settings = {"SHOP_URL": shop.conninfo, "SHOP_BROKER": broker.address, "SHOP_TOPIC": topic}
    return os.environ | settings | {"PYTHONPATH": str(Path(__file__).parent)}


def assert_each_process_has_its_own_ids(broker: Broker, topic: str, count: int) -> None:
    released = broker.messages(topic, at_least=count, timeout=PATIENCE)
    assert sorted(int(each.text) for each in released) == list(range(count))
    senders = {(each.id.partition("-")[0], each.keys[0]) for each in released}
    assert len({producer_id for producer_id, _ in senders}) == len(senders) > 2


def finish_what_is_left(producer: escrow.Producer, shop: Shop) -> None:
    """On a slow machine, a process may end with its messages in the outbox."""
    escrow.Guard(producer, shop.connect, **UNHURRIED)


def test_gunicorn_with_preload(
    env: dict[str, str], broker: Broker, producer: escrow.Producer, shop: Shop, topic: str
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Each worker ends after two requests, so the master forks again and again.
        flags = (
            f"--preload --workers=2 --max-requests=2 --timeout=0 --bind=fd://{listener.fileno()}"
        )
        command = [sys.executable, "-m", "gunicorn", "--no-control-socket", *flags.split()]
        server = subprocess.Popen(
            [*command, "forking_shop:application"], env=env, pass_fds=[listener.fileno()]
        )
        try:
            for number in range(1, 7):
                client = http.client.HTTPConnection(*listener.getsockname(), timeout=PATIENCE)
                with closing(client):
                    client.request("POST", f"/?{number}")
                    assert client.getresponse().status == 204
        finally:
            server.terminate()
            server.wait()
    finish_what_is_left(producer, shop)
    assert_each_process_has_its_own_ids(broker, topic, 7)


FORKS_WHILE_SENDING = """
import contextlib, gc, os, socket, sys, threading, escrow
from forking_shop import TOPIC, place, producer

def connections_to_broker():
    peers = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError, TypeError):
            with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as sock:
                peers.append("%s:%d" % sock.getpeername())
    return peers.count(os.environ["SHOP_BROKER"])

def chatter():
    while not done.is_set():
        producer.send(TOPIC + "-chatter", "")

done = threading.Event()
thread = threading.Thread(target=chatter)
thread.start()
with escrow.Consumer(os.environ["SHOP_BROKER"], TOPIC) as consumer, consumer.subscribe(TOPIC, id):
    for number in range(1, 5):
        if os.fork() == 0:
            # They would hide the parent's death from the broker.
            assert connections_to_broker() == 0
            gc.collect()
            place(number)
            if number % 2:
                producer.close()
            sys.exit()
        assert os.wait()[1] == 0
producer.send(TOPIC + '-chatter', '')
assert connections_to_broker() > 0
done.set()
thread.join()
place(5)
"""


def test_children_of_a_busy_parent_leave_its_connections_alone(
    env: dict[str, str], broker: Broker, producer: escrow.Producer, shop: Shop, topic: str
) -> None:
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKS_WHILE_SENDING]
    ran = subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, timeout=5 * PATIENCE)
    assert ran.returncode == 0, ran.stderr
    assert "Traceback" not in ran.stderr
    assert "destroyed" not in ran.stderr
    finish_what_is_left(producer, shop)
    assert_each_process_has_its_own_ids(broker, topic, 6)
