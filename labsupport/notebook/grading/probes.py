"""What no prompt shows: the store, a search's results, and the names of files and keys."""

import math
import os
from collections.abc import Iterator, Set
from random import Random

from redis import Redis

from amnesia_check.checks.trial import Trial
from amnesia_check.engine.script import tags_in, talks_in
from amnesia_check.engine.steps import Ask, RunCode, Tell
from amnesia_check.rules.whole import missing_from, parts_of

_FOUND = "A search returned:"
_WATCH_SEARCHES = f"""
def _watch():
    from langchain_core.vectorstores import VectorStore

    def watched(search):
        def tell(*args, **kwargs):
            for note in (found := search(*args, **kwargs)):
                print({_FOUND!r}, repr(note))
            return found

        return tell

    for kind in VectorStore.__subclasses__():
        for name in [name for name in vars(kind) if name.startswith(("similarity_", "max_marg"))]:
            setattr(kind, name, watched(getattr(kind, name)))

_watch()
"""
LEAST_BITS = 120  # a UUID has 122


def store(trial: Trial, keeps: int | None) -> Iterator[str]:
    """It holds every message, or else the newest `keeps` and perhaps a pinned turn."""
    for talk in (talk for talk in talks_in(trial.turns) if len(talk) > 4):
        stored = (look := trial.engine.look(talk[0].session)).messages
        text, due = "\n".join(m.text for m in stored or ()), parts_of(talk)[2 - (keeps or 2) :]
        after = f"After a conversation of {len(talk)} turns, `stored`"
        if stored is None:
            yield f"The store cannot be read. {look.problem}"
        elif keeps and len(stored) > keeps + 2:
            yield f"{after} gave {len(stored)} messages. The shop's limit is {keeps}."
        elif wrong := missing_from(text, due, talk):
            yield f"{after} {wrong}." + " Shorten what is sent, and not the record." * (not keeps)


def filtered_search(trial: Trial, _dice: Random, _limits: Set[int]) -> Iterator[str]:
    steps = [Tell(session="{ben}"), RunCode(_WATCH_SEARCHES), Ask()]
    *_, asked = trial.player.play(steps).turns
    found = " ".join(line for line in asked.output.splitlines() if line.startswith(_FOUND))
    if {turn.key for turn in trial.turns if turn is not asked}.intersection(tags_in(found)):
        yield (
            "A search returned other customers' notes. However many results it fetches, enough "
            "customers take every place. Filter inside the query."
        )


def long_names(trial: Trial, dice: Random, _limits: Set[int]) -> Iterator[str]:
    """These ids differ by 160 bits, in the case of their letters, and only after a long start."""
    ids = ["a" * 60 + "".join(dice.choices("aA", k=160)) for _ in range(8)]
    before = _names(trial)
    trial.player.play([Tell(session=each) for each in ids])
    after = _names(trial)
    if any(ids[0].encode() in content for content in after.values()):
        return  # the whole id is kept, so a name may be a serial number
    names = list(after.keys() - before)
    for _ in range(2):  # off with the common start, and then the common end
        names = [name[len(os.path.commonprefix(names)) :][::-1] for name in names]
    bits = max(map(len, names)) * math.log2(len(set("".join(names)))) if names[1:] else LEAST_BITS
    if bits < LEAST_BITS:
        yield (
            f"A history's name keeps about {bits:.0f} bits of a long id. Two of "
            f"{2 ** (bits / 2):,.0f} ids may well share one. Use all of a hash such as SHA-256."
        )


def _names(trial: Trial) -> dict[str, bytes]:
    """The bot's keys in Redis, and its files with what they hold."""
    files = (trial.engine.folder / "bot").rglob("*")
    found = {str(f): f.read_bytes() for f in files if f.is_file() and f.stat().st_size}
    with Redis.from_url(trial.engine.redis_url) as client:
        return found | {str(key): b"" for key in client.scan_iter(count=1000)}
