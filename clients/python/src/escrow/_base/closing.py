"""`with` and `async with` for the classes that have a `close`."""

from abc import ABC, abstractmethod
from typing import Self

from escrow._base.runtime import ASYNCIO, BLOCKING, Runtime, run_blocking


class Resource(ABC):
    _runtime: Runtime

    @abstractmethod
    async def _open(self) -> None: ...

    @abstractmethod
    async def _close(self) -> None: ...


class BlockingResource(Resource):
    _runtime = BLOCKING

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        run_blocking(self._close())


class AsyncResource(Resource):
    _runtime = ASYNCIO

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._close()
