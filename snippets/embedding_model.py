"""The model that turns text into vectors: OpenAI's, or a local one.

LAB_EMBEDDINGS=all-MiniLM-L6-v2 picks the local one, which is downloaded on first use (about
90 MB) and needs `pip install fastembed`.
The local model is trained on English.

Needs: pip install langchain-openai
"""

import os
from functools import cache, lru_cache

from langchain_core.embeddings import Embeddings
from langchain_openai import OpenAIEmbeddings

HOSTED, LOCAL = "text-embedding-3-small", "all-MiniLM-L6-v2"


def name() -> str:
    chosen = os.environ.get("LAB_EMBEDDINGS", "")
    if chosen not in ("", LOCAL):
        raise ValueError(f"LAB_EMBEDDINGS must be {LOCAL} or unset, not {chosen!r}.")
    return chosen or HOSTED


def embeddings() -> Embeddings:
    if name() == LOCAL:
        return _local()
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("OPENAI_"))
    return _hosted(settings)


@lru_cache(maxsize=1)
def _hosted(settings: frozenset[tuple[str, str]]) -> Embeddings:
    """A new client costs more than the rest of a turn, so one is kept until a setting changes."""
    # With the check on, it downloads a vocabulary in order to split long texts.
    return OpenAIEmbeddings(model=HOSTED, check_embedding_ctx_length=False, timeout=30)


class MiniLM(Embeddings):
    def __init__(self) -> None:
        try:
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
        except ImportError as error:
            raise ImportError(f"LAB_EMBEDDINGS={LOCAL} needs: pip install fastembed") from error

        source = f"Xenova/{LOCAL}"
        TextEmbedding.add_custom_model(
            source, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=source), dim=384
        )
        self.model = TextEmbedding(source)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self.model.embed(texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


_local = cache(MiniLM)
