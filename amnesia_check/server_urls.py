"""Errors from a server whose URL the user gave."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from amnesia_check.errors import LabError


@contextmanager
def explained(
    setting: str,
    url: str,
    schemes: tuple[str, ...],
    *failures: type[Exception],
) -> Iterator[None]:
    """Turn a failure to use the user's server into a message without the password."""
    try:
        parts = urlsplit(url)
        _ = parts.port
        # With a bare @ or / in it, a piece of the password would be taken for the host.
        sound = url.count("@") == parts.netloc.count("@") <= 1
    except ValueError:
        sound = False
    if not sound or parts.scheme.partition("+")[0] not in schemes:
        raise LabError(
            f"{setting[0].upper()}{setting[1:]} must look like {schemes[0]}://"
            "USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? or # in the password percent-encoded."
        )
    expected: tuple[type[Exception], ...] = (*failures, ValueError, TypeError)
    try:
        yield
    except expected as error:
        cause = str(error).replace(url, setting)
        written = [pair[9:] for pair in parts.query.split("&") if pair.startswith("password=")]
        for password in filter(None, [parts.password, *written]):
            cause = cause.replace(password, "***").replace(unquote(password), "***")
        cause = cause.strip().partition("\n")[0]  # the rest is hints, or a statement
        raise LabError(f"Cannot use the server at {setting}: {cause}") from None
