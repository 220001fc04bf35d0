"""fakeredis behind a real socket, on a thread of this process."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from amnesia_check.run_secrets import new_secret
from amnesia_check.serving import serve_in_background
from amnesia_check.stores.login import await_login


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


class _Door(ThreadingTCPServer):
    """Imports fakeredis for its first client. That is slow, and most bots never connect."""

    request_queue_size = 128

    def __init__(self) -> None:
        self._opening = threading.Lock()
        self._fake: Any = None
        self.password = new_secret()
        super().__init__(("127.0.0.1", 0), BaseRequestHandler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self._opening:
            fake = self._fake = self._fake or _fake_server(self.password)
        with suppress(OSError):  # the client has left
            fake.finish_request(request, client_address)


def _fake_server(password: str) -> Any:
    from fakeredis import TcpFakeServer

    server = TcpFakeServer(("127.0.0.1", 0), bind_and_activate=False)
    # Clients connect to our own listener, so fakeredis needs no port of its own.
    server.socket.close()
    stock: Any = server.RequestHandlerClass

    class Handler(stock):
        disable_nagle_algorithm = True  # else a pipeline waits 40 ms for its second reply

        def setup(self) -> None:
            # fakeredis can hold a password, but it also serves a client that gives none.
            greeting = await_login(self.request, password)
            super().setup()
            self.writer.writer = _PatientWriter(self.connection)
            # fakeredis answers a bare HELLO by going back to RESP2, and the client then hangs.
            fake = self.current_client.get_socket()
            hello = fake.hello
            fake.hello = lambda *given: hello(*given or [b"%d" % self.protocol_version])
            if greeting:
                self.current_client.send_command(*greeting)

    server.RequestHandlerClass = Handler
    return server


class EmbeddedRedis:
    def __init__(self) -> None:
        door = _Door()
        self.url = f"redis://:{door.password}@127.0.0.1:{door.server_address[1]}/0"
        self.close = serve_in_background(door)
