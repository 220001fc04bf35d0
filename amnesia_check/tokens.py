"""A stand-in for tiktoken's vocabularies, which would have to be downloaded.

A token is four bytes of UTF-8, so counts are approximate, and the lab's model can turn the token
ids that `OpenAIEmbeddings` sends back into text. Standard library only: the worker imports this.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

BYTES_PER_TOKEN = 4
VOCABULARIES = "gpt2 r50k_base p50k_base p50k_edit cl100k_base o200k_base o200k_harmony"


def count(text: str) -> int:
    return -(-len(text.encode("utf-8", "replace")) // BYTES_PER_TOKEN)


def encode(text: str, **_options: Any) -> list[int]:
    data = text.encode("utf-8", "replace")
    starts = range(0, len(data), BYTES_PER_TOKEN)
    # The leading 1 keeps a token's length when its first bytes are zero.
    return [int.from_bytes(b"\x01" + data[at : at + BYTES_PER_TOKEN], "big") for at in starts]


def decode(ids: Iterable[int], **_options: Any) -> str:
    pieces = (token.to_bytes((token.bit_length() + 7) // 8, "big")[1:] for token in ids)
    return b"".join(pieces).decode("utf-8", "replace")


class StandIn:
    """The part of `tiktoken.Encoding` that chat bots use."""

    encode = encode_ordinary = staticmethod(encode)
    decode = staticmethod(decode)

    def __init__(self, name: str) -> None:
        self.name = name

    def encode_batch(self, texts: Iterable[str], **_options: Any) -> list[list[int]]:
        return [encode(text) for text in texts]

    encode_ordinary_batch = encode_batch


def register() -> None:
    """Make tiktoken, if it is installed, hand out the stand-in in this process."""
    try:
        from tiktoken import registry
    except ImportError:
        return
    stand_ins: dict[str, Any] = {name: StandIn(name) for name in VOCABULARIES.split()}
    registry.ENCODINGS.update(stand_ins)
