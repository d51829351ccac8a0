"""What producers and consumers share."""

import copy
from abc import abstractmethod

from escrow._base import limits
from escrow._base.closing import Resource
from escrow._base.limits import Duration
from escrow._base.runtime import BLOCKING, run_blocking
from escrow._session.session import Session
from escrow.errors import ClosedError

CLOSE_TIMEOUT = 10.0


class Client(Resource):
    _closed = False

    @property
    def connected(self) -> bool:
        """Whether this process has a stream to a broker right now."""
        return not self._closed and self._session().established

    @abstractmethod
    def _session(self) -> Session: ...

    @abstractmethod
    async def _shut_down(self, timeout: float) -> None: ...

    def _start(self) -> None:
        self._session()
        if self._runtime is BLOCKING:
            run_blocking(self._open())

    async def _open(self) -> None:
        session = self._session()
        await self._runtime.wait(session.first_round)
        if denial := session.denial:
            await self._close(0)
            raise copy.copy(denial)

    async def _close(self, timeout: Duration = CLOSE_TIMEOUT) -> None:
        """Closes its guards or subscriptions, and gives unanswered requests `timeout` to finish."""
        await self._shut_down(limits.seconds("timeout", timeout, 0, limits.DAY))

    def _check_open(self) -> None:
        if self._closed:
            raise ClosedError("the client has been closed")
