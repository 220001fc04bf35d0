"""Find what one customer said about a subject, in any of their sessions, with Chroma.

The index is the folder CHROMA_PATH (default: ./chroma), so its replicas share one machine. It
holds nothing that the history lacks. For several machines, return an HttpClient from _chroma().

Needs: pip install chromadb langchain-openai filelock psycopg[binary]
"""

import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chromadb
from filelock import FileLock

import embedding_model
from customer_history import Turn
from session_ids import session_key

VERSION = 1
NOTE_LENGTH = 400  # characters; one vector cannot stand for a long message
FARTHEST = 0.99  # cosine distance, where 1 is unrelated; lower it to suit your model
BATCH = 500


def add(user_id: str, turns: Sequence[Turn]) -> None:
    """Index what the customer said. Adding a turn again changes nothing."""
    user, notes = session_key(user_id), []
    for turn in turns:
        about = {"user_id": user, "session_id": turn.session_id, "turn": turn.number}
        for part, text in enumerate(textwrap.wrap(turn.messages[0].text, NOTE_LENGTH)):
            notes.append((f"{turn.number}.{part} {user}", text, about | {"day": turn.day}))
    for start in range(0, len(notes), BATCH):
        ids, texts, metadatas = map(list, zip(*notes[start : start + BATCH], strict=True))
        vectors = embedding_model.embeddings().embed_documents(texts)
        with _chroma() as client:
            _notes(client).upsert(ids, vectors, metadatas, texts)


def last_turn(user_id: str) -> int:
    """The number of the customer's newest turn in the index, or 0."""
    with _chroma() as client:
        ids = _notes(client).get(where={"user_id": session_key(user_id)}, include=[])["ids"]
    return max((int(note.partition(".")[0]) for note in ids), default=0)


def recall(user_id: str, question: str, count: int, skip: Sequence[int] = ()) -> list[str]:
    """The nearest notes, oldest first, less the turns in `skip`. The newer note wins a tie."""
    if not question.strip():
        return []
    vector = embedding_model.embeddings().embed_query(question[: 5 * NOTE_LENGTH])
    with _chroma() as client:
        found = _notes(client).query([vector], n_results=count + 50, where=_only(user_id, skip))
    hits = zip(found["distances"][0], found["metadatas"][0], found["documents"][0], strict=True)
    nearest = sorted(hits, key=lambda hit: (round(hit[0], 5), -hit[1]["turn"]))[:count]
    oldest_first = sorted(nearest, key=lambda hit: hit[1]["turn"])
    return [f"{text} ({about['day']})" for far, about, text in oldest_first if far < FARTHEST]


def forget(user_id: str) -> None:
    with _chroma() as client:
        for collection in client.list_collections():  # also those of earlier embedding models
            if collection.name.startswith("notes-"):
                collection.delete(where={"user_id": session_key(user_id)})


def _only(user_id: str, skip: Sequence[int]) -> dict[str, Any]:
    """All customers share one collection. This filter is all that keeps them apart."""
    own = {"user_id": session_key(user_id)}
    return {"$and": [own, {"turn": {"$nin": list(skip)}}]} if skip else own


def _notes(client: Any) -> Any:
    # Vectors of two models cannot be compared, so each model has a collection of its own.
    return client.get_or_create_collection(
        f"notes-{VERSION}-{embedding_model.name()}",
        embedding_function=None,  # the default one downloads a model
        configuration={"hnsw": {"space": "cosine", "ef_search": 400, "sync_threshold": 20}},
    )


@contextmanager
def _chroma() -> Iterator[Any]:
    """Embedded Chroma is for one process at a time: each use opens and closes it under a lock."""
    folder = Path(os.environ.get("CHROMA_PATH", "chroma")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock", timeout=float(os.environ.get("TURN_WAIT_SECONDS", "30"))):
        client: Any = chromadb.PersistentClient(
            folder, chromadb.Settings(anonymized_telemetry=False)
        )
        with client:
            yield client
