"""fakeredis behind a real socket, on a thread of this process."""

import select
import socket
from contextlib import suppress
from typing import Any

from fakeredis import TcpFakeServer

from labsupport.serving import serve_in_background


class _PatientWriter:
    """fakeredis makes its socket non-blocking, and would cut off a reply of some megabytes."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        # It also sends a value as one line, and an async client reads no line over 64 kB.
        if data.startswith(b"+") and len(data) > 1000:
            data = b"$%d\r\n%s" % (len(data) - 3, data[1:])
        rest = memoryview(data)
        while rest:
            select.select([], [self._connection], [])
            with suppress(BlockingIOError):
                rest = rest[self._connection.send(rest) :]

    def flush(self) -> None:
        pass


class EmbeddedRedis:
    def __init__(self) -> None:
        self._server = TcpFakeServer(("127.0.0.1", 0))
        self._server.socket.listen(128)
        stock: Any = self._server.RequestHandlerClass

        class Handler(stock):
            disable_nagle_algorithm = True  # else a pipeline waits 40 ms for its second reply

            def setup(self) -> None:
                super().setup()
                self.writer.writer = _PatientWriter(self.connection)

        self._server.RequestHandlerClass = Handler
        self.url = f"redis://127.0.0.1:{self._server.server_address[1]}/0"
        self.close = serve_in_background(self._server)
