"""Embeddings from hashed words: texts are close when they share words, whatever they mean."""

import base64
import math
import struct
import zlib
from typing import Any

from amnesia_check import tokens
from amnesia_check.model.words import keywords

DIMENSIONS = 1536  # as OpenAI's default model, which bots build their indexes for


def embed(text: str, dimensions: int = DIMENSIONS) -> list[float]:
    vector = [0.0] * dimensions
    for word in keywords(text) or {""}:
        vector[zlib.crc32(word.encode("utf-8", "replace")) % dimensions] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def texts_in(given: Any) -> list[str]:
    """One text or a batch, each as a string or as token ids."""
    is_batch = isinstance(given, list) and not (given and isinstance(given[0], int))
    items = given if is_batch else [given]
    return [item if isinstance(item, str) else tokens.decode(item) for item in items]


def respond(body: dict[str, Any]) -> dict[str, Any]:
    texts, data = texts_in(body["input"]), []
    for index, text in enumerate(texts):
        vector: Any = embed(text, body.get("dimensions") or DIMENSIONS)
        if body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    used = sum(map(tokens.count, texts))
    usage = {"prompt_tokens": used, "total_tokens": used}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}
