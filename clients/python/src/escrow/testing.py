"""A throw-away broker for your tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import weakref
from pathlib import Path
from typing import Self

from escrow.consumer import Consumer, Page
from escrow.errors import NotDoneError
from escrow.messages import Delivery

_START_TIMEOUT = 120.0
_POLL_PERIOD = 0.01


class _Sandbox:
    """What must not outlive the tests."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="escrow-"))
        self.process: subprocess.Popen[bytes] | None = None
        # It never listens. The broker can share its port, and the system gives that to nobody else.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self._owner = os.getpid()

    def vacate(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def remove(self) -> None:
        if os.getpid() == self._owner:
            self.vacate()
            self.reservation.close()
            shutil.rmtree(self.folder, ignore_errors=True)


class Broker:
    """A real broker on a free loopback port, with its data in a temporary folder."""

    def __init__(self, *flags: str, program: str | os.PathLike[str] = "escrow-broker") -> None:
        """Starts `program`, from the PATH, with flags such as "--check-after=1s"."""
        found = shutil.which(program)
        if not found:
            raise FileNotFoundError(f"cannot find {program}; put it on the PATH, or pass program=")
        self._sandbox = _Sandbox()
        self._remove = weakref.finalize(self, self._sandbox.remove)
        self.data_dir = self._sandbox.folder / "data"
        self.address = f"127.0.0.1:{self._sandbox.reservation.getsockname()[1]}"
        self._command = [found, f"--data-dir={self.data_dir}", *flags]
        self.start()

    def start(self) -> None:
        """Starts it again after `stop`, with the same address and data."""
        self._sandbox.vacate()
        output = self._sandbox.folder / "output"
        # The broker would take these for its settings.
        env = {name: value for name, value in os.environ.items() if not name.startswith("ESCROW_")}
        with output.open("wb") as file:
            process = self._sandbox.process = subprocess.Popen(
                [*self._command, f"--listen={self.address}"],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=env,
            )
        deadline = time.monotonic() + _START_TIMEOUT
        while b"ready on " not in output.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                self._sandbox.vacate()
                raise RuntimeError(
                    f"the broker did not start:\n{output.read_text(errors='replace')}"
                )
            time.sleep(_POLL_PERIOD)

    def stop(self) -> None:
        """Kills it, to test an outage. Its port stays reserved."""
        self._sandbox.vacate()

    def messages(self, topic: str, *, at_least: int = 0, timeout: float = 60) -> list[Delivery]:
        """All that has been released on a topic, once that is `at_least` so many messages."""
        found: list[Delivery] = []
        offset, deadline = 0, time.monotonic() + timeout
        with Consumer(self.address, "escrow-testing") as reader:
            while True:
                try:
                    page = reader.read(topic, offset, max_messages=4096)
                except NotDoneError as error:
                    if error.code != "TOPIC_NOT_FOUND":
                        raise
                    page = Page([], [], 0, 0)
                found += page.deliveries
                offset = page.next_offset
                if offset < page.end_offset:
                    continue
                if len(found) >= at_least:
                    return found
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{topic} has {len(found)} messages, not {at_least}")
                time.sleep(2 * _POLL_PERIOD)

    def close(self) -> None:
        """Kills it, and deletes its data."""
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
