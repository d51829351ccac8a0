"""Follows docs/from-an-outbox.md, with the page's own programs and commands."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from support import LIBRARY, PATIENCE, Shop, next_line

PAGE = (LIBRARY / "../../docs/from-an-outbox.md").read_text()


def test_from_an_outbox(topic: str, tmp_path: Path) -> None:
    for name, code in re.findall(r"as `(\w+\.py)`:\n\n```python\n(.*?)```", PAGE, re.S):
        (tmp_path / name).write_text(code)
    exports, serve, publish, bill, sell, count = re.findall(r"```sh\n(.*?)\n```", PAGE, re.S)
    server = Shop(make_url(os.environ["TEST_POSTGRES_URL"]))
    server.query(f"CREATE DATABASE {topic}")
    database = Shop(server.url.set(database=topic))
    exports = exports.replace("postgresql://localhost/shop", f"'{database.conninfo}'")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    place = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}

    def shell(command: str) -> list[str]:
        return ["sh", "-ec", f"{exports.replace('localhost:8081', address)}\n{command}"]

    def run(command: str) -> bytes:
        return subprocess.check_output(shell(command), timeout=PATIENCE, **place)

    @contextmanager
    def terminal(command: str) -> Iterator[subprocess.Popen[bytes]]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(shell(f"exec {command}"), **pipes, **place) as process:
            try:
                yield process
            finally:
                process.kill()

    def take(shop: subprocess.Popen[bytes], item: str) -> None:
        assert f"ype `{item}`" in PAGE
        shop.stdin.write(f"{item}\n".encode())
        assert next_line(shop) == f"Took {item}"

    def assert_billed(item: str) -> None:
        assert f"`Billed {item}`" in PAGE
        assert next_line(billing) == f"Billed {item}"

    with reserved_address() as address:
        serve += f" --listen {address}"
        with terminal(serve) as broker:
            assert next_line(broker).startswith("ready")
            run(publish)
            with terminal(bill) as billing:
                assert_billed("teapot")
                with terminal(sell) as shop:
                    take(shop, "kettle")
                    assert_billed("kettle")
                    broker.terminate()
                    broker.wait(PATIENCE)
                    take(shop, "cup")
                    assert run(count) == b"1\n"
                    shop.stdin.close()
                    assert shop.wait(PATIENCE) == 0
                with terminal(serve), terminal(sell) as shop:
                    take(shop, "saucer")
                    assert_billed("cup")
                    assert_billed("saucer")
                    assert run(count) == b"0\n"
    assert sorted(database.query("SELECT * FROM invoices")) == ["cup", "kettle", "saucer", "teapot"]


@contextmanager
def reserved_address() -> Iterator[str]:
    """A server can listen on it again and again, and the system gives its port to nobody else."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reservation.getsockname()[1]}"
