"""The bound on the sends and prepares that wait for an answer."""

import threading
import time
from collections import deque
from concurrent.futures import Future

from escrow._base.runtime import Runtime
from escrow.errors import UnavailableError

_MAX_REQUESTS = 16_384
_MAX_BYTES = 64 << 20


class SendBuffer:
    """Gives room in the order in which it was asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._bytes = 0
        self._waiting: deque[tuple[int, Future[None]]] = deque()

    async def reserve(self, runtime: Runtime, size: int, deadline: float) -> None:
        with self._lock:
            if not self._waiting and self._take(size):
                return
            granted: Future[None] = Future()
            self._waiting.append((size, granted))
        try:
            await runtime.wait(granted, deadline - time.monotonic())
        except BaseException as error:
            self._withdraw(size, granted)
            if isinstance(error, TimeoutError):
                raise UnavailableError("the send buffer stayed full; try again") from None
            raise

    def release(self, size: int) -> None:
        with self._lock:
            self._requests -= 1
            self._bytes -= size
            self._grant()

    def _withdraw(self, size: int, granted: Future[None]) -> None:
        with self._lock:
            if not granted.done():
                self._waiting.remove((size, granted))
                self._grant()
                return
        self.release(size)

    def _grant(self) -> None:
        while self._waiting and self._take(self._waiting[0][0]):
            self._waiting.popleft()[1].set_result(None)

    def _take(self, size: int) -> bool:
        fits = self._requests < _MAX_REQUESTS and self._bytes + size <= _MAX_BYTES
        if fits:
            self._requests += 1
            self._bytes += size
        return fits
