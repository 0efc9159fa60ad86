"""A relay on this machine stands in for the network between a client and its database."""

import asyncio
import math
import threading
from contextlib import suppress

import psycopg
from psycopg.conninfo import make_conninfo

# After these messages a client waits: Query, Sync, CopyDone, and a step of logging in.
_AWAITED = b"QScp"


class Relay:
    """It delays the bytes each way, limits their rate, and counts the round trips in them."""

    def __init__(self, url: str, round_trip: float = 0.0, bits_per_second: float = math.inf):
        with psycopg.connect(url) as connection:
            self._host, self._port = connection.info.host, connection.info.port
        self._delay, self._rate, self.round_trips = round_trip / 2, bits_per_second / 8, 0
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._listener = self._loop.run_until_complete(listening)
        port = self._listener.sockets[0].getsockname()[1]
        plain = {"sslmode": "disable", "gssencmode": "disable"}  # so that it can be counted
        self.url = make_conninfo(url, host="127.0.0.1", port=port, **plain)
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self) -> "Relay":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _finish(self) -> None:
        self._listener.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve(self, from_client, to_client) -> None:
        if self._host.startswith("/"):
            opening = asyncio.open_unix_connection(f"{self._host}/.s.PGSQL.{self._port}")
        else:
            opening = asyncio.open_connection(self._host, self._port)
        from_server, to_server = await opening
        await asyncio.gather(
            self._forward(self._messages(from_client), to_server),
            self._forward(_pieces(from_server), to_client),
        )

    async def _messages(self, reader):
        header = await reader.readexactly(4)  # the first message has no type
        self.round_trips += 1
        while True:
            yield header + await reader.readexactly(int.from_bytes(header[-4:]) - 4)
            header = await reader.readexactly(5)
            self.round_trips += header[0] in _AWAITED

    async def _forward(self, pieces, writer) -> None:
        in_flight, sent = asyncio.Queue(), 0.0

        async def deliver() -> None:
            while item := await in_flight.get():
                await asyncio.sleep(item[0] - self._loop.time())
                writer.write(item[1])
            writer.close()
            with suppress(ConnectionError):
                await writer.wait_closed()

        delivering = asyncio.create_task(deliver())
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            async for piece in pieces:
                sent = max(sent, self._loop.time()) + len(piece) / self._rate
                in_flight.put_nowait((sent + self._delay, piece))
        in_flight.put_nowait(None)
        await delivering


async def _pieces(reader):
    while piece := await reader.read(2**16):
        yield piece
