"""Drivers that connect from C, out of the audit hook's sight. Each asks the guard first."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial, wraps
from itertools import zip_longest
from typing import Any, Callable

from amnesia_check.bots.worker.patching import after_import

Check = Callable[..., None]  # raises if the address is refused
# Refused in place of an address, when a PostgreSQL driver is given the scratch SQLite file.
ANY_POSTGRES = "a PostgreSQL server"


def postgres_addresses(given: Mapping[str, Any]) -> list[tuple[str, int]]:
    """Where libpq would connect with these parameters. A socket is its path, and port 0."""

    def setting(name: str) -> list[str]:
        value = given.get(name)
        return str(os.environ.get(f"PG{name.upper()}", "") if value is None else value).split(",")

    if service := setting("service")[0]:
        return [(f"service={service}", 0)]  # its address stands in a file
    found, ports = [], setting("port")
    for at, (number, name) in enumerate(zip_longest(setting("hostaddr"), setting("host"))):
        # With no host it is this machine's server, through the socket in libpq's own folder.
        host, port = number or name or "localhost", int(ports[at % len(ports)] or 5432)
        is_socket = host.startswith(("/", "@"))
        found.append((f"{host.rstrip('/')}/.s.PGSQL.{port}", 0) if is_socket else (host, port))
    return found


def grpc_addresses(target: str) -> list[Any]:
    """Where a gRPC channel would connect: (host, port), or the path of a socket."""
    if socket_file := re.fullmatch(r"unix(?:-abstract)?:(?://)?(.*)", target):
        return [socket_file[1]]
    places = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/)?", "", target).split(",")
    found = (re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", place) or place for place in places)
    return [
        (each.strip("[]"), 443) if isinstance(each, str) else (each[1].strip("[]"), int(each[2]))
        for each in found
    ]


def install(reach: Check, look_up: Check) -> None:
    def reach_postgres(parameters: Mapping[str, Any]) -> None:
        for host, port in postgres_addresses(parameters):
            reach((host, port) if port else host)

    def no_sqlite(*args: Any, **options: Any) -> None:
        if any(isinstance(v, str) and v.startswith("sqlite:") for v in (*args, *options.values())):
            reach(ANY_POSTGRES)

    after_import("psycopg", partial(_psycopg, reach_postgres, no_sqlite))
    after_import("psycopg2", partial(_psycopg2, reach_postgres, no_sqlite))
    after_import("asyncpg.connect_utils", partial(_asyncpg, no_sqlite))
    for channels in ("grpc._channel", "grpc.aio._channel"):
        after_import(channels, partial(_grpc, reach))
    after_import("uvloop", partial(_uvloop, reach, look_up))
    after_import("asyncio.windows_events", partial(_proactor, reach))


def _checked(function: Any, check: Check) -> Any:
    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return function(*args, **kwargs)

    return checked


def _psycopg(reach: Check, no_sqlite: Check, psycopg: Any) -> None:
    def check(_class: type, conninfo: str = "", **options: Any) -> None:
        no_sqlite(conninfo)
        given = {name: value for name, value in options.items() if value is not None}
        reach(psycopg.conninfo.conninfo_to_dict(conninfo) | given)

    for kind in (psycopg.Connection, psycopg.AsyncConnection):
        kind.connect = classmethod(_checked(kind.connect.__func__, check))
    psycopg.connect = psycopg.Connection.connect


def _psycopg2(reach: Check, no_sqlite: Check, psycopg2: Any) -> None:
    def check(dsn: str, *_args: Any, **_options: Any) -> None:
        reach(psycopg2.extensions.parse_dsn(dsn))

    psycopg2._connect = _checked(psycopg2._connect, check)
    psycopg2.connect = _checked(psycopg2.connect, no_sqlite)


def _asyncpg(no_sqlite: Check, utils: Any) -> None:
    utils._parse_connect_arguments = _checked(utils._parse_connect_arguments, no_sqlite)


def _grpc(reach: Check, channels: Any) -> None:
    """A channel connects when it is first used, and libraries make some that they never use."""

    def note(channel: Any, target: str, *_args: Any, **_options: Any) -> None:
        channel._lab_target = target

    def check(user: Any, *_args: Any, **_options: Any) -> None:
        for address in grpc_addresses(user._lab_target):
            reach(address)

    def noting(make: Any) -> Any:
        @wraps(make)
        def make_method(channel: Any, *args: Any, **options: Any) -> Any:
            method = make(channel, *args, **options)
            note(method, channel._lab_target)
            return method

        return make_method

    channel = channels.Channel
    channel.__init__ = _checked(channel.__init__, note)
    for name in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
        setattr(channel, name, noting(getattr(channel, name)))
    methods = [kind for name, kind in vars(channels).items() if name.endswith("MultiCallable")]
    for kind in (channel, *methods):
        for name in {"__call__", "with_call", "future", "subscribe", "get_state"} & {*vars(kind)}:
            setattr(kind, name, _checked(getattr(kind, name), check))


def _uvloop(reach: Check, look_up: Check, uvloop: Any) -> None:
    """asyncpg, and any other async client, connects through the loop."""

    def tcp(
        _loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **_: Any
    ) -> None:
        if port is not None:  # else the bot gives a socket that it has connected
            reach((host, int(port) if str(port).isdigit() else port))

    checks: dict[str, Check] = {
        "create_connection": tcp,
        "create_unix_connection": lambda _, protocol_factory, path=None, **__: reach(path),
        "create_datagram_endpoint": (
            lambda _, protocol_factory, local_addr=None, remote_addr=None, **__: reach(remote_addr)
        ),
        "sock_connect": lambda _, sock, address: reach(address),
        "getaddrinfo": lambda _, host, port, **__: look_up(host, port),
    }
    for method, check in checks.items():
        setattr(uvloop.Loop, method, _checked(getattr(uvloop.Loop, method), check))


def _proactor(reach: Check, windows_events: Any) -> None:
    """The default loop of Windows connects through `_overlapped`, which raises no audit event."""
    checks: dict[str, Check] = {
        "connect": lambda _, conn, address: reach(address),
        "sendto": lambda _, conn, buf, flags=0, addr=None: reach(addr),
    }
    proactor = windows_events.IocpProactor
    for method, check in checks.items():
        setattr(proactor, method, _checked(getattr(proactor, method), check))
