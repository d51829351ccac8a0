"""Blocking calls and asyncio from one source.

Every rule is written once, as a coroutine that waits only through a `Runtime` or a database driver.
Under `BLOCKING` nothing ever suspends, so `run_blocking` can run the coroutine without a loop.
"""

import asyncio
import functools
import inspect
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from escrow._base.process import in_thread

P = ParamSpec("P")
T = TypeVar("T")


class Runtime(ABC):
    @abstractmethod
    async def wait(self, future: Future[T], timeout: float | None = None) -> T:
        """Raises `TimeoutError` after `timeout`. Never cancels the future."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, function: Callable[[], T]) -> T:
        """Calls a function that blocks."""

    @abstractmethod
    async def call(self, callback: Callable[..., Any], *arguments: object) -> Any:
        """Calls the application's work or handler, and waits until it has really run."""

    @abstractmethod
    def spawn(self, name: str, coroutine: Coroutine[Any, Any, None]) -> Future[None]: ...

    @abstractmethod
    def is_stopping(self, error: BaseException) -> bool:
        """Whether the error must end what `spawn` has started, and is no mere failure."""


def _finished(result: T) -> T:
    # To take this for success would acknowledge a message, or commit, with the work undone.
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError(
            "the function returned before it had run; "
            "it may not be a generator, and needs the Async classes if it is a coroutine"
        )
    return result


class _Blocking(Runtime):
    async def wait(self, future: Future[T], timeout: float | None = None) -> T:
        return future.result(timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def call(self, callback: Callable[..., Any], *arguments: object) -> Any:
        return _finished(callback(*arguments))

    def spawn(self, name: str, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        return in_thread(name, lambda: run_blocking(coroutine))

    def is_stopping(self, error: BaseException) -> bool:
        return False


class _Wakeups:
    """Wakes an event loop once for all the replies of a frame, and not once for each."""

    def __init__(self) -> None:
        self._due: deque[asyncio.Future[None]] = deque()
        self._scheduled = False

    def post(self, waiter: asyncio.Future[None]) -> None:
        self._due.append(waiter)
        if not self._scheduled:
            self._scheduled = True
            try:
                waiter.get_loop().call_soon_threadsafe(self._deliver)
            except RuntimeError:  # The loop is closed.
                self._due.clear()
                self._scheduled = False

    def _deliver(self) -> None:
        self._scheduled = False
        while self._due:
            with suppress(asyncio.InvalidStateError):
                self._due.popleft().set_result(None)


class _Asyncio(Runtime):
    def __init__(self) -> None:
        self._wakeups = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Wakeups]()
        self._tasks: set[asyncio.Task[None]] = set()

    async def wait(self, future: Future[T], timeout: float | None = None) -> T:
        if not future.done():
            loop = asyncio.get_running_loop()
            wakeups = self._wakeups.get(loop) or self._wakeups.setdefault(loop, _Wakeups())
            waiter: asyncio.Future[None] = loop.create_future()
            future.add_done_callback(lambda _: wakeups.post(waiter))
            if timeout is None:
                await waiter
            else:
                await asyncio.wait([waiter], timeout=timeout)
        return future.result(0)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, function: Callable[[], T]) -> T:
        return await self.wait(in_thread("offload", function))

    async def call(self, callback: Callable[..., Any], *arguments: object) -> Any:
        result = callback(*arguments)
        return _finished(await result if inspect.isawaitable(result) else result)

    def spawn(self, name: str, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        ended: Future[None] = Future()
        task = asyncio.create_task(coroutine, name=f"escrow-{name}")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: ended.set_result(None))
        return ended

    def is_stopping(self, error: BaseException) -> bool:
        if isinstance(error, asyncio.CancelledError):
            task = asyncio.current_task()
            return task is None or task.cancelling() > 0
        return not isinstance(error, Exception)


BLOCKING: Runtime = _Blocking()
ASYNCIO: Runtime = _Asyncio()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as returned:
        result: T = returned.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking call tried to wait on an event loop")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The blocking twin of a coroutine function."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(function(*args, **kwargs))

    return call


class BlockingContext(AbstractContextManager[T]):
    """The blocking twin of an asynchronous context manager."""

    def __init__(self, context: AbstractAsyncContextManager[T]) -> None:
        self._context = context

    def __enter__(self) -> T:
        return run_blocking(self._context.__aenter__())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        run_blocking(self._context.__aexit__(kind, error, traceback))
