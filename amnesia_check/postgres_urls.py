"""The address of a PostgreSQL database, as libpq, asyncpg and SQLAlchemy read it.

It needs no driver, since a diagnosis has none.
"""

import re
from collections.abc import Collection
from urllib.parse import unquote

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^@/?]*)(?:/(?P<dbname>[^@?]*))?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::(\d*))?")
_PAIR = re.compile(r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|((?:\\.|[^\\\s'])+))\s*")
_STARTS_A_DSN = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=")
_LIBPQ_NAMES = {"database": "dbname", "ssl": "sslmode", "timeout": "connect_timeout"}
_CLIENTS_OWN = re.compile(
    r".*statement_(cache|name|lifetime|size).*|command_timeout|async_fallback"
)


def is_postgres(address: str) -> bool:
    return bool(
        re.match(r"postgres(ql)?(\+\w+)?://", address, re.I) or _STARTS_A_DSN.match(address)
    )


def parameters(address: str) -> dict[str, str]:
    """Raises a ValueError that holds no part of the address."""
    if _STARTS_A_DSN.match(address):
        if _PAIR.sub("", address):
            raise ValueError("be pairs such as host=HOST dbname=DATABASE, with 'a value' in quotes")
        return {key: re.sub(r"\\(.)", r"\1", a or b) for key, a, b in _PAIR.findall(address)}
    # With a bare @ or / in it, a piece of the password would be taken for the host.
    url = _URL.fullmatch(address)
    hosts = [_HOST.fullmatch(host) for host in url["hosts"].split(",")] if url else []
    if not url or not all(hosts) or re.search("%(?![0-9a-fA-F]{2})", address):
        raise ValueError(
            "look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / or % in the "
            "password percent-encoded"
        )
    found = {name: unquote(url[name]) for name in ("user", "password", "dbname") if url[name]}
    pairs = [pair.partition("=")[::2] for pair in (url["query"] or "").split("&") if pair]
    query = [(unquote(name), unquote(value)) for name, value in pairs]
    # SQLAlchemy lists several as ?host=one:5432&host=two:5432.
    listed = [_HOST.fullmatch(h) for key, value in query if key == "host" for h in value.split(",")]
    if listed and all(listed):
        hosts, query = listed, [pair for pair in query if pair[0] != "host"]
    names = [unquote(host[1] or host[2]) for host in hosts if host]
    ports = [host[3] or "" for host in hosts if host]
    found |= {key: ",".join(all_) for key, all_ in (("host", names), ("port", ports)) if any(all_)}
    return found | dict(query)


def for_libpq(address: str, keywords: Collection[str]) -> dict[str, str]:
    """asyncpg has names of its own, and sends any that it does not know to the server."""
    found, settings = {}, []
    for name, value in parameters(address).items():
        if name == "ssl":
            value = {"true": "require", "false": "disable"}.get(value.lower(), value.lower())
        if (name := _LIBPQ_NAMES.get(name, name)) in keywords or _STARTS_A_DSN.match(address):
            found[name] = value
        elif not _CLIENTS_OWN.fullmatch(name):
            settings.append(re.sub(r"([\\\s])", r"\\\1", f"-c{name}={value}"))
    if settings:
        found["options"] = " ".join([found.get("options", ""), *settings]).strip()
    return found
