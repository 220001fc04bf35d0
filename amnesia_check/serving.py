"""Run a socket server on a thread, so that it cannot outlive its process."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from socketserver import ThreadingTCPServer


def serve_in_background(server: ThreadingTCPServer) -> Callable[[], None]:
    """Start serving, and return the function that stops it."""
    server.daemon_threads = True
    stopped = threading.Event()

    # serve_forever() polls, which would add up to half a second to every stop.
    def serve() -> None:
        with server:
            while not stopped.is_set():
                server.handle_request()

    def stop() -> None:
        if not stopped.is_set():
            stopped.set()
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", server.server_address[1]), 5).close()
            thread.join(5)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    return stop
