"""The library's threads, and how its state fares across fork().

A child shares nothing with its parent. It builds its own connections, threads and producer ids when
it first needs them, and never touches those that it inherited.
"""

import asyncio
import logging
import os
import selectors
import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")

log = logging.getLogger("escrow")

_LONGEST_FORK_DELAY = 2.0

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
# Tells a process from a dead ancestor that had the same pid.
_forks = 0


@dataclass
class _Slot(Generic[T]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: T | None = None


class PerProcess(Generic[T]):
    """A value that each process makes for itself. The ancestors' values are kept, never used."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._slots: dict[tuple[int, int], _Slot[T]] = {}

    def get(self) -> T:
        slot = self._slot()
        if slot.value is None:
            with slot.lock:
                if slot.value is None:
                    slot.value = self._make()
        return slot.value

    def peek(self) -> T | None:
        return self._slot().value

    def _slot(self) -> _Slot[T]:
        # By pid too, since servers that fork in C need not run Python's hooks.
        process = os.getpid(), _forks
        return self._slots.get(process) or self._slots.setdefault(process, _Slot())


def in_thread(name: str, function: Callable[[], T]) -> Future[T]:
    """Calls the function on a new thread, which does not keep the process alive."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name=f"escrow-{name}", daemon=True).start()
    return result


class _IoLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # An epoll set would be shared with a child, whose cleanup could then empty it.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        in_thread("io", self.run_forever)

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        _sockets.add(sock)
        await super().sock_connect(sock, address)

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        # The default executor refuses work once the main thread has ended.
        found = in_thread("dns", lambda: socket.getaddrinfo(host, port, **options))
        return await asyncio.wrap_future(found)


io_loop: PerProcess[asyncio.AbstractEventLoop] = PerProcess(_IoLoop)
"""The event loop of all streams and lease renewals. Nothing on it may block."""


class _ForkGate:
    def __init__(self) -> None:
        self.entrance = threading.Lock()
        self.left = threading.Condition()
        self.inside = 0


_gate = PerProcess(_ForkGate)


@contextmanager
def delaying_fork() -> Iterator[None]:
    """Makes fork() wait briefly, so that no child inherits a lock inside a database driver."""
    gate = _gate.get()
    with gate.entrance, gate.left:
        gate.inside += 1
    try:
        yield
    finally:
        with gate.left:
            gate.inside -= 1
            gate.left.notify_all()


def _before_fork() -> None:
    gate = _gate.get()
    gate.entrance.acquire()
    with gate.left:
        gate.left.wait_for(lambda: gate.inside == 0, _LONGEST_FORK_DELAY)


def _after_fork_in_child() -> None:
    global _forks
    _forks += 1
    # Or the broker would not notice the parent's death for as long as the child lives.
    for inherited in list(_sockets):
        inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _gate.get().entrance.release(),
        after_in_child=_after_fork_in_child,
    )
