"""One `Broker.Session` stream on a connection of its own.

This uses grpclib, which is plain asyncio. grpcio has threads and global state in C, and cannot be
forked safely while a stream is open, which here is always.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpclib.client
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.exceptions import GRPCError, StreamTerminatedError

from escrow._session.settings import Address, Settings
from escrow.errors import AccessDeniedError
from escrow.v1.broker_pb2 import ClientFrame, ServerFrame

# Seconds between pings, and to wait for an answer. With another address to go to, they add up to
# about as long as a cluster takes to replace its leader.
_PATIENT_PINGS = 7.0, 8.0
_EAGER_PINGS = 1.0, 3.0
_WATCH_PERIOD = 0.5


class Stream:
    def __init__(
        self, call: grpclib.client.Stream[ClientFrame, ServerFrame], transport: asyncio.Transport
    ) -> None:
        self._call = call
        self._transport = transport

    async def send(self, frame: ClientFrame) -> None:
        await self._call.send_message(frame)

    async def receive(self) -> ServerFrame:
        frame = await self._call.recv_message()
        if frame is None:
            raise StreamTerminatedError("the broker shut down")
        return frame

    async def watch(self) -> None:
        """Fails once a ping has gone unanswered.

        grpclib then closes the transport gracefully, which waits for the silent broker.
        """
        while not self._transport.is_closing():  # noqa: ASYNC110
            await asyncio.sleep(_WATCH_PERIOD)
        raise ConnectionError("the broker has gone silent")


@asynccontextmanager
async def open_stream(settings: Settings, address: Address) -> AsyncIterator[Stream]:
    settings.refresh()
    period, patience = _EAGER_PINGS if len(settings.addresses) > 1 else _PATIENT_PINGS
    config = Configuration(
        _keepalive_time=period,
        _keepalive_timeout=patience,
        _http2_max_pings_without_data=0,
        _http2_min_sent_ping_interval_without_data=period / 2,
        ssl_target_name_override=settings.tls.server_name if settings.tls else None,
    )
    async with grpclib.client.Channel(*address, ssl=settings.ssl_context, config=config) as channel:
        transport = (await channel.__connect__()).connection._transport
        try:
            async with channel.request(
                "/escrow.v1.Broker/Session",
                Cardinality.STREAM_STREAM,
                ClientFrame,
                ServerFrame,
                metadata=settings.signature(),
            ) as call:
                yield Stream(call, transport)
        except GRPCError as error:
            if error.status is Status.UNAUTHENTICATED:
                denial = AccessDeniedError(error.message)
                denial.code = "UNAUTHENTICATED"
                raise denial from None
            if error.status is Status.UNIMPLEMENTED:
                raise ConnectionError("the server is not an Escrow broker") from None
            raise ConnectionError(error.message or error.status.name) from None
        finally:
            transport.abort()
