"""Code that a grade runs inside the bot, to bring on in a moment what takes days or months."""

from amnesia_check.engine.steps import RunCode

_PAD = """
def _pad():
    from langchain_core.messages import RemoveMessage
    from langgraph.graph.message import REMOVE_ALL_MESSAGES as EVERY
    from langgraph.pregel import Pregel

    thread = {{"configurable": {{"thread_id": _session}}}}
    for graph in [each for each in globals().values() if isinstance(each, Pregel)]:
        if hasattr(graph.checkpointer, "put") and graph.get_state(thread).values:
            *old, question, reply = graph.get_state(thread).values["messages"]
            padded = [*old, *[("user", "So"), ("ai", "Well")] * {}, question, reply]
            return graph.update_state(thread, {{"messages": [RemoveMessage(EVERY), *padded]}})

_pad()
"""
_DATE = """
def _move_the_date(count):
    import datetime as real, types

    globals()["_days"] = days = globals().get("_days", real.timedelta()) + real.timedelta(count)
    today = {"today": staticmethod(lambda: real.date.today() + days)}
    now = {"now": staticmethod(lambda tz=None: real.datetime.now(tz) + days)}
    date, datetime = type("date", (real.date,), today), type("datetime", (real.datetime,), now)
    module = types.SimpleNamespace(**vars(real) | {"date": date, "datetime": datetime})
    for name, value in list(globals().items()):
        if name in ("date", "datetime"):
            globals()[name] = vars(module)[name] if isinstance(value, type) else module
"""
# filelock times its waits by perf_counter.
_CLOCK = """
def _clock(speed):
    import time

    real = vars(time).setdefault("_real_perf_counter", time.perf_counter)
    time.perf_counter = lambda: real() * speed

_clock({})
"""
_EXPIRE = """
def _expire(seconds):
    import os, sys

    if "redis" in sys.modules:
        client = sys.modules["redis"].Redis.from_url(os.environ["REDIS_URL"])
        for key in client.keys():
            if 0 <= client.ttl(key) < seconds:
                client.delete(key)

_expire(3000)
"""
# Finding two texts whose hashes agree in 112 bits would take too long, so the hashes are made to.
# That of a text with ~twinB begins like that of the text with ~twinA, and that with ~twinC ends so.
_TWINS = """
def _twin_hashes():
    import hashlib, re, types, zlib

    def twinned(real):
        def new(data=b"", **options):
            if b"~twin" not in bytes(data):
                return real(data, **options)
            own, first = (real(each, **options).digest() for each in (data, as_first(data)))
            digest = first[:14] + own[14:] if b"~twinB" in data else own[:-14] + first[-14:]
            return types.SimpleNamespace(digest=lambda: digest, hexdigest=digest.hex)

        return new

    def as_first(data):
        return re.sub(b"~twin[BC]", b"~twinA", data)

    fakes = {zlib.crc32: lambda data, *rest, real=zlib.crc32: real(as_first(data), *rest)}
    for name in hashlib.algorithms_guaranteed - {"shake_128", "shake_256"}:
        fakes[getattr(hashlib, name)] = twinned(getattr(hashlib, name))
    own = globals()
    for name, value in list(own.items()):
        if value is hashlib or value is zlib:
            changed = {k: fakes[v] for k, v in vars(value).items() if callable(v) and v in fakes}
            own[name] = types.SimpleNamespace(**vars(value) | changed)
        elif isinstance(value, types.BuiltinFunctionType) and value in fakes:
            own[name] = fakes[value]

_twin_hashes()
"""
_LOSE_AN_ANSWER = """
def pay(*args, _pay=pay, **kwargs):
    globals()["pay"] = _pay
    _pay(*args, **kwargs)
    raise TimeoutError("The provider did not answer.")
"""

LOST_ANSWER = RunCode(_LOSE_AN_ANSWER, "The next payment goes through, and its answer is lost.")
MIDNIGHT = RunCode(f"{_DATE}\n_move_the_date(1)", "Midnight passes.")
NEXT_YEAR = RunCode(f"{_DATE}\n_move_the_date(400)", "A year passes.")
TWIN_HASHES = RunCode(_TWINS)
TWINS = "~twinA", "~twinB", "~twinC"
FIFTY_MINUTES = RunCode(_EXPIRE, "Fifty minutes pass, and Redis drops what has expired.")
FAST_CLOCK, TRUE_CLOCK = (RunCode(_CLOCK.format(speed), replica="B") for speed in (100_000, 1))


def padding(turns: int) -> RunCode:
    return RunCode(_PAD.format(turns), f"{turns:,} more turns are added to the thread.")
