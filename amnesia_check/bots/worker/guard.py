"""Keep a bot from the user's real services. A guard, not a sandbox: most C code passes it."""

from __future__ import annotations

import gc
import ipaddress
import os
import socket
import sys
import tempfile
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from types import CoroutineType
from typing import Any, Callable

from amnesia_check.bots.worker import drivers, sqlite_copies

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1")
_MODEL_CLIENTS = {"openai", "anthropic", "groq", "ollama", "litellm", "mistralai", "cohere"}
_MODEL_CLIENTS |= {"langchain_google_genai", "langchain_mistralai"}


def switch_off_dotenv() -> None:
    """PYTHON_DOTENV_DISABLED is not enough: older releases and `dotenv_values` ignore it."""
    with suppress(ImportError, AttributeError):
        dotenv: Any = __import__("dotenv.main").main
        dotenv.DotEnv.dict = lambda self: {}


def _host(given: Any) -> str:
    name = (given.decode() if isinstance(given, bytes) else given or "localhost").lower()
    return "127.0.0.1" if name in _LOOPBACK else name


def _is_number(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _is_model_client() -> bool:
    """Whether a model's client is connecting, to whatever host it was given."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    # An async client connects in another task, and looks up names on another thread.
    waiting = [o.cr_frame for o in gc.get_objects() if type(o) is CoroutineType and o.cr_frame]
    frames += waiting * any(frame.f_code.co_name == "connect_tcp" for frame in waiting)
    packages = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames)
    return not _MODEL_CLIENTS.isdisjoint(packages)


def _scratch_folder() -> Path | None:
    """The run's folder holds both of these, unless --env has moved one."""
    folders = (Path(os.environ.get(name, "")).parent for name in ("TMPDIR", "CHECKPOINT_FILE"))
    return next((folder for folder in folders if folder.name.startswith("amnesia-lab-")), None)


def install(addresses: list[list[Any]], report: Callable[[dict[str, Any]], None]) -> None:
    """Refuse all but these [host, port] pairs. `report` hears of it even if the bot hides it."""
    allowed = {(_host(host), port) for host, port in addresses}
    names = {host for host, _ in allowed} | {_host(socket.gethostname())}
    scratch = _scratch_folder()
    own_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def refuse(host: str, port: Any = None) -> None:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}" if port else host
        report({"refused": address, "by_model_client": _is_model_client()})
        raise PermissionError(f"the lab refused {address}")

    def look_up(given: Any, port: Any = None) -> None:
        # A number needs no name server, and is judged when the bot connects to it.
        if (host := _host(given)) not in names and not _is_number(host):
            refuse(host, port)

    def permitted(port: int) -> Any:
        for name in (name for name, number in allowed if number == port):
            yield name
            with suppress(OSError):
                yield from (_host(found[4][0]) for found in socket.getaddrinfo(name, port))
        # The bot may talk to itself, as asyncio does on Windows.
        for own in list(own_sockets):
            with suppress(OSError, IndexError):
                if own.getsockname()[1] == port:
                    yield "127.0.0.1"

    def is_open(socket_file: str) -> bool:
        # An embedded server may listen in the bot's temporary folder.
        real = Path(os.path.realpath(socket_file))
        is_own = scratch and os.path.isabs(socket_file) and real.is_relative_to(scratch)
        return bool(is_own) or (_host(socket_file), 0) in allowed

    def reach(address: Any) -> None:
        if isinstance(address, tuple):
            if (host := _host(address[0])) not in permitted(address[1]):
                refuse(host, address[1])
        elif address and not is_open(file := os.fsdecode(address)):
            refuse(file)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if not event.startswith("socket."):
            return
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
            reach(args[1])
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            look_up(*args[:2])
        elif event in ("socket.gethostbyaddr", "socket.getnameinfo"):
            if (host := _host(args[0][0] if isinstance(args[0], tuple) else args[0])) not in names:
                refuse(host)
        elif event == "socket.bind" and isinstance(args[0], socket.socket):
            own_sockets.add(args[0])

    def checked_first(connect: Any) -> Any:
        # connect() resolves a name before it raises its audit event.
        def checked(self: socket.socket, address: Any) -> Any:
            reach(address)
            return connect(self, address)

        return checked

    for method in ("connect", "connect_ex"):
        setattr(socket.socket, method, checked_first(getattr(socket.socket, method)))
    sys.addaudithook(audit)
    drivers.install(reach, look_up)
    files = [path for path, port in addresses if not port]
    sqlite_copies.install(scratch or Path(tempfile.mkdtemp()), files)
