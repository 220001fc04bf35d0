"""Errors from a server whose URL the user gave."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

from amnesia_check import postgres_urls
from amnesia_check.errors import LabError


@contextmanager
def explained(
    setting: str,
    url: str,
    schemes: tuple[str, ...],
    *failures: type[Exception],
) -> Iterator[None]:
    """Turn a failure to use the user's server into a message without the password.

    Among the schemes, "dsn" stands for PostgreSQL's keywords: host=HOST dbname=DATABASE.
    """
    try:
        passwords = _passwords(url, schemes)
    except ValueError as form:
        raise LabError(f"{setting[0].upper()}{setting[1:]} must {form}.") from None
    expected: tuple[type[Exception], ...] = (*failures, ValueError, TypeError)
    try:
        yield
    except expected as error:
        cause = str(error).replace(url, setting)
        for password in filter(None, passwords):
            cause = cause.replace(password, "***").replace(unquote(password), "***")
        cause = cause.strip().partition("\n")[0]  # the rest is hints, or a statement
        raise LabError(f"Cannot use the server at {setting}: {cause}") from None


def _passwords(url: str, schemes: tuple[str, ...]) -> list[str | None]:
    if "postgresql" in schemes and ("dsn" in schemes or url.startswith("postgres")):
        return [postgres_urls.parameters(url).get(name) for name in ("password", "sslpassword")]
    with suppress(ValueError):
        parts = urlsplit(url)
        _ = [urlsplit(f"//{host}").port for host in parts.netloc.rpartition("@")[2].split(",")]
        # With a bare @ or / in it, a piece of the password would be taken for the host.
        is_sound = url.count("@") == parts.netloc.count("@") <= 1
        if is_sound and parts.scheme.partition("+")[0] in schemes:
            written = [pair[9:] for pair in parts.query.split("&") if pair.startswith("password=")]
            return [parts.password, *written]
    raise ValueError(
        f"look like {schemes[0]}://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? or # in the "
        "password percent-encoded"
    )
