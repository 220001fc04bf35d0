"""The secrets that keep a machine's other users out of the lab's servers, and hiding secrets."""

import re
import secrets
from collections.abc import Iterable, Mapping

from amnesia_check.environment import DUMMY_KEY

# A secret is known by its start, so whoever shows a text needs no list of the living ones.
_START = "lab-secret-"
# The stars let a secret that arrives in two pieces be hidden a piece at a time.
_OURS = re.compile(rf"{_START}[0-9a-f*]+")
_NAME = re.compile(r"API_?KEY|ACCESS_KEY|TOKEN$|SECRET|PASSW", re.IGNORECASE)
_IN_A_URL = re.compile(r"://[^/:@]*:([^/]+)@")
_SHORTEST = 6  # hiding a shorter value would garble ordinary words


def new_secret() -> str:
    return _START + secrets.token_hex(16)


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """The user's own keys and passwords among these settings, the longest first."""
    found = {value for name, value in environment.items() if _NAME.search(name)}
    found.update(word for value in environment.values() for word in _IN_A_URL.findall(value))
    long_enough = (each for each in found - {DUMMY_KEY} if len(each) >= _SHORTEST)
    return sorted(long_enough, key=len, reverse=True)


def hidden(text: str, others: Iterable[str] = ()) -> str:
    """The text with stars for the lab's secrets, and for these others."""
    text = _OURS.sub(f"{_START}***", text)
    for secret in others:
        text = text.replace(secret, "***")
    return text


def hidden_bytes(data: bytes) -> bytes:
    return hidden(data.decode("latin-1")).encode("latin-1") if _START.encode() in data else data
