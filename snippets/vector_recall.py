"""Find what one customer said about a subject, in any of their sessions, with Chroma.

The index is the folder CHROMA_PATH, so its replicas share one machine. By default that is `chroma`
beside the default database, or in the working folder if DATABASE_URL is set. It holds nothing that
the history lacks. For several machines, return an HttpClient from _chroma().

If the folder is deleted, the hybrid rebuilds it. The search is approximate above 100 notes, and
many rewordings of a question without a question mark can crowd out a fact. Do not fork a worker
after its first turn.

Needs: pip install chromadb numpy langchain-openai "filelock>=3.24" "psycopg[binary]"
"""

import os
import re
import textwrap
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import chromadb
import numpy
from filelock import FileLock

import embedding_model
from customer_history import Turn
from database import sqlite_path
from draft_history import mend
from session_ids import session_key
from turn_lock import wait_seconds

VERSION = 1
NOTE_LENGTH = 400  # characters; one vector cannot stand for a long message
FARTHEST = 0.99  # cosine distance, where 1 is unrelated; lower it to suit your model
BATCH = 500
FEW, DEPTH = 100, 50  # notes: how many are compared one by one, and how many a search returns
# With the default of 16 neighbours, a crowd of similar notes can cut off the one that differs.
HNSW = {"space": "cosine", "ef_search": 400, "sync_threshold": 20, "max_neighbors": 64}
SHARE = 0.5  # seconds for which a busy process may keep the folder from the others


@dataclass
class _Note:
    distance: float
    turn: int
    text: str
    day: str


@dataclass
class _Kept:
    """This process's client, and how the folder stood when it last used it."""

    client: Any = None
    last_use: object = None
    share_ends: float = 0


_kept, _one_thread = _Kept(), threading.Lock()


def add(user_id: str, turns: Sequence[Turn]) -> None:
    """Index what the customer said. Adding a turn again changes nothing."""
    user, notes = session_key(user_id), []
    for turn in turns:
        about = {"user_id": user, "session_id": turn.session_id, "turn": turn.number}
        for part, text in enumerate(textwrap.wrap(mend(turn.messages[0].text), NOTE_LENGTH)):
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
    """The nearest notes, oldest first, less the turns in `skip`. The newer note wins a tie.

    Nothing is nearer to a question than the times that it was asked before. So a repeated note
    counts once, the question's own echo comes last, and questions never take every place.
    """
    if not question.strip():
        return []
    vector = embedding_model.embeddings().embed_query(mend(question[: 5 * NOTE_LENGTH]))
    distinct: dict[str, _Note] = {}
    found = _candidates(vector, _only(user_id, skip), count + DEPTH)
    for note in sorted(found, key=lambda note: (round(note.distance, 5), -note.turn)):
        if note.distance < FARTHEST:
            distinct.setdefault(_wording(note.text), note)
    if _only_asks(question) and (echo := distinct.pop(_wording(question), None)):
        distinct[_wording(question)] = echo
    chosen = list(distinct.values())[:count]
    telling = [note for note in distinct.values() if not _only_asks(note.text)]
    if count > 1 and telling and telling[0] not in chosen:
        chosen[-1] = telling[0]
    return [f"{note.text} ({note.day})" for note in sorted(chosen, key=lambda note: note.turn)]


def forget(user_id: str) -> None:
    with _chroma() as client:
        for collection in client.list_collections():  # also those of earlier embedding models
            if collection.name.startswith("notes-"):
                collection.delete(where={"user_id": session_key(user_id)})


def close() -> None:
    """Let go of the folder's files, as Windows needs before it deletes them."""
    with _one_thread:
        _close()


def _candidates(vector: list[float], where: dict[str, Any], depth: int) -> list[_Note]:
    """Chroma's search is approximate, and among many equal vectors it can miss their neighbour.

    So notes are compared one by one if they are few, or if it finds mostly ties or questions.
    """
    with _chroma() as client:
        collection = _notes(client)
        ids = collection.get(where=where, include=[])["ids"]
        if len(ids) > FEW:
            hits = collection.query([vector], n_results=depth, where=where)
            found = _as_notes(hits["distances"][0], hits["metadatas"][0], hits["documents"][0])
            if len({round(n.distance, 5) for n in found if not _only_asks(n.text)}) > depth / 2:
                return found
        found, fields = [], ["embeddings", "metadatas", "documents"]
        for start in range(0, len(ids), BATCH):
            page = collection.get(ids[start : start + BATCH], include=fields)
            lengths = numpy.linalg.norm(page["embeddings"], axis=1) * numpy.linalg.norm(vector)
            distances = 1 - numpy.einsum("ij,j", page["embeddings"], vector) / lengths
            found += _as_notes(distances, page["metadatas"], page["documents"])
        return found


def _as_notes(distances: Any, metadatas: Any, texts: Any) -> list[_Note]:
    hits = zip(distances, metadatas, texts, strict=True)
    return [_Note(float(far), about["turn"], text, about["day"]) for far, about, text in hits]


def _wording(text: str) -> str:
    """The same for two texts that differ only in case, spacing or a final stop."""
    return " ".join(text.casefold().split()).rstrip(".!。！")


def _only_asks(text: str) -> bool:
    """Whether it is one question or several, with no number and no statement among them."""
    return text.endswith(("?", "？", "؟")) and not re.search(r"\d|[.!]\s|[。！]", text)


def _only(user_id: str, skip: Sequence[int]) -> dict[str, Any]:
    """All customers share one collection. This filter is all that keeps them apart."""
    own = {"user_id": session_key(user_id)}
    return {"$and": [own, {"turn": {"$nin": list(skip)}}]} if skip else own


def _notes(client: Any) -> Any:
    # Vectors of two models cannot be compared, so each model has a collection of its own.
    return _collection(client, f"notes-{VERSION}-{embedding_model.name()}")


@lru_cache(maxsize=1)
def _collection(client: Any, name: str) -> Any:
    return client.get_or_create_collection(
        name,
        embedding_function=None,  # the default one downloads a model
        configuration={"hnsw": HNSW},
    )


@contextmanager
def _chroma() -> Iterator[Any]:
    """Embedded Chroma is for one process at a time, and does not see what another one wrote.

    So each use is under a lock, and opens it anew if another process has had it open since.
    """
    folder = _folder().resolve()
    with _locked(folder):
        if _kept.client is None or _kept.last_use != _last_use(folder):
            _close()
            (folder / "opened").write_text(uuid4().hex)  # first, since opening may write
            settings = chromadb.Settings(anonymized_telemetry=False)
            _kept.client = chromadb.PersistentClient(folder, settings)
        try:
            yield _kept.client
        except BaseException:
            _close()  # what it holds in memory may no longer match the folder
            raise
        _kept.last_use = _last_use(folder)


def _folder() -> Path:
    if chosen := os.environ.get("CHROMA_PATH"):
        return Path(chosen)
    # A process that starts in another folder must delete from the same index as the others.
    beside = None if os.environ.get("DATABASE_URL") else sqlite_path()
    return Path(beside or "memory.db").with_name("chroma")


def _last_use(folder: Path) -> object:
    try:
        return folder, (folder / "opened").read_text()
    except FileNotFoundError:
        return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    wait = wait_seconds()
    with ExitStack() as held:
        if not _one_thread.acquire(timeout=wait):
            raise TimeoutError(f"The index in {folder} is still busy after {wait:g} s.")
        held.callback(_one_thread.release)
        folder.mkdir(parents=True, exist_ok=True)
        # A busy process would win the lock back each time. Once its share is over it must pass
        # the queue, which a process that waits is holding.
        is_over = time.monotonic() > _kept.share_ends
        with FileLock(folder / "queue", timeout=wait) if is_over else nullcontext():
            held.enter_context(FileLock(folder / "lock", timeout=wait))
        if is_over:
            _kept.share_ends = time.monotonic() + SHARE
        yield


def _close() -> None:
    client, _kept.client = _kept.client, None
    if client is not None:
        client.close()
