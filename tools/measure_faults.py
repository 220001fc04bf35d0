"""Print the figures of docs/faults.md: `python tools/measure_faults.py [BOT ...]`.

It needs redis-server, PostgreSQL and PgBouncer, and takes some minutes.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import redis

import faults
from amnesia_check.stores import PostgresServer, RedisServer
from faults import Tally, Trial
from pooler import PgBouncer

ROWS = [
    ("`one_turn.py`, SQLite", "own_graph", "sqlite"),
    ("`one_turn.py`, PostgreSQL", "own_graph", "postgres"),
    ("`agent.py`, SQLite", "agent", "sqlite"),
    ("`agent.py`, PostgreSQL", "agent", "postgres"),
    ("`history_bot.py`, Redis", "history_bot", "redis"),
    ("`history_bot.py`, SQLite", "history_bot", "sqlite"),
    ("`history_bot.py`, PostgreSQL", "history_bot", "postgres"),
    ("Stock `SqliteSaver`", "stock_saver", "sqlite"),
    ("Stock `PostgresSaver`", "stock_saver", "postgres"),
    ("Stock `RedisChatMessageHistory`", "stock_history", "redis"),
    ("Stock `SQLChatMessageHistory`, SQLite", "stock_history", "sqlite"),
    ("Stock `SQLChatMessageHistory`, PostgreSQL", "stock_history", "postgres"),
]
ON_ONE_TURN = ("own_graph", "agent")


def harm(tally: Tally) -> str:
    counts = {name: getattr(tally, name) for name in ("lost", "doubled", "parted", "stale")}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "ok"


def crowd(trial: Trial) -> str:
    tally = faults.crowd(trial)
    errors = f", {len(tally.errors)} errors" if tally.errors else ""
    return f"{tally.messages} kept, {harm(tally)}{errors}"


def killed(trial: Trial) -> str:
    tally = faults.killed(trial)
    return f"{harm(tally)} ({len(tally.points)} points)"


def connection_cut(trial: Trial) -> str:
    return harm(faults.connection_cut(trial)) if trial.url.startswith("postgres") else ""


def killed_while_paused(trial: Trial) -> str:
    if trial.bot not in ON_ONE_TURN:
        return ""
    held = faults.killed_while_paused(trial)
    wrong = sum(texts != faults.APPROVED for texts in held.values())
    return f"{f'{wrong} wrong' if wrong else 'ok'} ({len(held)} points)"


def stopped_in_mid_stream(trial: Trial) -> str:
    if trial.bot not in ON_ONE_TURN:
        return ""
    between, tally = faults.stopped_in_mid_stream(trial)
    return harm(tally) if between[-1] == "stopped" else "question lost"


def unreadable(trial: Trial) -> str:
    error, unchanged = faults.unreadable(trial)
    named = "names it" if faults.SESSION in error else "no name"
    return (f"error, {named}" if error else "no error") + ("" if unchanged else ", store changed")


def growth(trial: Trial) -> str:
    if "history" in trial.bot:  # one record a message
        return ""
    small, large = faults.growth(trial, turns=30)
    return f"{large / 1000:,.0f} kB, {large / small:.1f}×"


COLUMNS: dict[str, Callable[[Trial], str]] = {
    "4 × 25 turns": crowd,
    "Killed, retried": killed,
    "Model fails, retried": lambda trial: harm(faults.model_fails(trial)),
    "Frozen": lambda trial: harm(faults.paused(trial)),
    "Store stops": lambda trial: harm(faults.store_stops(trial)),
    "Connection cut": connection_cut,
    "Killed at an approval": killed_while_paused,
    "Stream stopped": stopped_in_mid_stream,
    "Bad record": unreadable,
    "Size at 300 turns, against 30": growth,
}


def payments(trial: Trial) -> str:
    return " | ".join(map(str, astuple(faults.killed_in_refunds(trial, faults.at_random))))


def cell(bot: str, server: Any, measure: Callable[[Trial], str]) -> str:
    with tempfile.TemporaryDirectory() as folder, Trial(bot, Path(folder), server) as trial:
        return measure(trial)


def kept_after_a_crash(append_only: bool) -> Any:
    with RedisServer(append_only) as server:
        client = redis.Redis.from_url(server.url)
        for number in range(200):
            client.lpush("history", number)
        server.kill()
        server.start()
        return redis.Redis.from_url(server.url).llen("history")


def main(bots: list[str]) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "snippets"))  # for the replicas
    row = partial(print, "|", flush=True)
    row(" | ".join(["Bot", *COLUMNS]), "|")
    print("|---" * (1 + len(COLUMNS)) + "|")
    with RedisServer(append_only=True) as on_redis, PostgresServer() as on_postgres:
        servers = {"sqlite": None, "redis": on_redis, "postgres": on_postgres}
        for label, bot, store in ROWS:
            if bot in bots or not bots:
                cells = [cell(bot, servers[store], measure) for measure in COLUMNS.values()]
                row(" | ".join([label, *cells]), "|")
        with PgBouncer(on_postgres) as pooler:
            stores = {"SQLite": None, "PostgreSQL": on_postgres, "PgBouncer": pooler}
            print("| Helpdesk | Paid once | Told unknown | Paid twice | Wrong | Size |")
            for bot, (name, server) in product(["helpdesk", "stock_helpdesk"], stores.items()):
                if bot in bots or not bots:
                    size = "" if server is pooler else cell(bot, server, growth)
                    row(f"{bot}, {name} | {cell(bot, server, payments)} | {size} |")
    for append_only in (False, True):
        print(f"Redis, {append_only=}: {kept_after_a_crash(append_only)} of 200 kept after a kill")


if __name__ == "__main__":
    main(sys.argv[1:])
