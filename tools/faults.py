"""The faults. The tests assert on what these return, and measure_faults.py prints it.

Replicas are forked from a process that has imported the libraries, since a run kills many of them.
That, and pausing one, need POSIX.
"""

import itertools
import multiprocessing
import random
import signal
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg
import redis

import fault_bots
import strict_model
from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint, ModelError, Prompt, Reply
from fault_bots import APPROVE, STOP, WAITING
from tripwire import AFTER_MODEL, AFTER_SAVE, AT_THE_END, BEFORE_MODEL

PATIENCE = 240.0
SESSION = "order-desk"
DURING_MODEL, WHILE_PAUSED = "during the model", "while paused"
APPROVED = ["Use refund", "Refunded: True", "Reply to Use refund", "Reply to Use refund"]
# By its name from the repository's root, since a fork server does not inherit sys.path.
PRELOADED = ["tools.bot_libraries", "amnesia_check.model"]


class Replica:
    def __init__(self, bot: str, environment: dict[str, str], trip: Any) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._pipe, theirs = context.Pipe()
        arguments = theirs, bot, environment, trip
        self._process = context.Process(target=fault_bots.serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        self.result()

    def send(self, text: str, request_id: str | None = None, session: str = SESSION) -> None:
        """A request's id is its text, unless one is given."""
        self._pipe.send((session, text, request_id or text))

    def result(self) -> tuple[str, Any]:
        """ok and the value, error and its text, or tripped and the point."""
        if not self._pipe.poll(PATIENCE):
            raise TimeoutError("A replica hangs.")
        return self._pipe.recv()

    def say(self, text: str, **options: str) -> tuple[str, Any]:
        self.send(text, **options)
        return self.result()

    def stored(self, session: str = SESSION) -> list[str]:
        self._pipe.send((session,))
        status, texts = self.result()
        if status != "ok":
            raise RuntimeError(texts)
        return texts

    def resume(self) -> None:
        process = psutil.Process(self._process.pid)
        while process.status() != psutil.STATUS_STOPPED:
            time.sleep(0.01)
        process.resume()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


@dataclass
class Tally:
    """The store and the prompts, held against the turns that were answered."""

    messages: int
    lost: int = 0  # answered, and not in the store
    doubled: int = 0  # in the store more than once
    parted: int = 0  # questions whose reply is not the next message
    stale: int = 0  # stored turns whose prompt lacked an earlier one
    errors: list[str] = field(default_factory=list, compare=False)
    points: list[str | int] = field(default_factory=list, compare=False)


class Trial:
    """One bot on one empty store. `server` runs the store; without one it is a SQLite file."""

    def __init__(self, bot: str, folder: Path, server: Any = None) -> None:
        self.bot, self.server, self.folder = bot, server, folder / "database"
        self.folder.mkdir()
        self.url = server.new_url() if server else f"sqlite:///{self.folder / 'bot.db'}"
        self.on_redis = self.url.startswith("redis")
        self.answered: list[str] = []
        self.errors: list[str] = []
        self.model_is_down, self.model_seconds = False, 0.0
        self._running = ExitStack()
        self.model = self._running.enter_context(Endpoint(self._respond))

    def _respond(self, prompt: Prompt) -> Reply:
        if self.model_is_down:
            raise ModelError(500, "The model is down.")
        time.sleep(self.model_seconds)
        if prompt.tools:
            return strict_model.respond(prompt)
        if prompt.text.startswith("Summarise"):  # as long as memory() allows
            return Reply("kettle " * 400)
        return Reply(f"Reply to {prompt.messages[-1].text}")

    def replica(self, trip: Any = None, **settings: str) -> Replica:
        environment = bot_environment(self.model.url, self.url, self.url) | {
            "HISTORY_STORE": "redis" if self.on_redis else "sql",
            "BANK": str(self.folder.with_name("bank.db")),
            "LANGCHAIN_OPENAI_TCP_KEEPALIVE": "0",  # or each replica logs a notice
            "SERVICE_SECRET": "for this trial",
            "TURN_WAIT_SECONDS": "180",
            "TURN_LEASE_SECONDS": "180",
        }
        replica = Replica(self.bot, environment | settings, trip)
        self._running.callback(replica.kill)
        if self.bot.startswith("stock"):
            replica.stored()  # creates the tables, which the stock classes cannot do all at once
        return replica

    def note(self, text: str, result: tuple[str, Any]) -> bool:
        """Whether the turn was answered."""
        if result == ("ok", f"Reply to {text}"):
            self.answered.append(text)
            return True
        self.errors.append(str(result[1]))
        return False

    def turn(self, replica: Replica, text: str) -> bool:
        return self.note(text, replica.say(text))

    def tally(self, replica: Replica) -> Tally:
        stored = replica.stored()
        asked = [text for text in stored if not text.startswith("Reply to ")]
        following = zip(stored, [*stored[1:], None], strict=True)
        seen = {p.messages[-1].text: {m.text for m in p.messages} for p in self.model.prompts}
        return Tally(
            messages=len(stored),
            lost=sum(text not in asked for text in self.answered),
            doubled=sum(count > 1 for count in Counter(asked).values()),
            parted=sum(text in asked and then != f"Reply to {text}" for text, then in following),
            stale=sum(not seen[text] >= set(stored[: stored.index(text)]) for text in asked),
            errors=self.errors,
        )

    def sql(self, statement: str, *values: object) -> list[Any]:
        connect: Any = psycopg.connect if self.server else sqlite3.connect
        with closing(connect(self.url.removeprefix("sqlite:///"))) as connection:
            cursor = connection.execute(
                statement.replace("?", "%s") if self.server else statement, values
            )
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def payments(self) -> list[str]:
        with closing(sqlite3.connect(self.folder.with_name("bank.db"))) as bank:
            bank.execute("CREATE TABLE IF NOT EXISTS payments (account TEXT)")
            return [account for (account,) in bank.execute("SELECT account FROM payments")]

    def records(self) -> list[Any]:
        """All that the store holds, as it holds it."""
        if self.on_redis:
            with redis.Redis.from_url(self.url) as client:
                return [client.lrange(key, 0, -1) for key in client.keys("message_store:*")]
        tables = ["checkpoints", *(["checkpoint_blobs"] if self.server else [])]
        tables.append("checkpoint_writes" if self.server else "writes")
        tables = ["message_store"] if "history" in self.bot else tables
        return [row for table in tables for row in self.sql(f"SELECT * FROM {table}")]

    def stop_store(self) -> None:
        if self.server:
            self.server.kill()
        else:  # a file has no server, but its volume can go
            self.folder.rename(self.folder.with_name("away"))

    def start_store(self) -> None:
        if self.server:
            self.server.start()
        else:
            self.folder.with_name("away").rename(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


def crowd(trial: Trial, **settings: str) -> Tally:
    """4 processes, two of them async, start together and send 25 turns each to one session."""
    trial.model_seconds = 0.02
    replicas = [trial.replica(None, ASYNC="1" * (number % 2), **settings) for number in range(4)]

    def talk(number: int) -> None:
        for turn in range(25):
            trial.turn(replicas[number], f"turn {number}.{turn}")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(talk, range(4)))
    return trial.tally(replicas[0])


def killed(trial: Trial) -> Tally:
    """A replica is killed at each point of a turn, and another one gets the retry."""
    survivor = trial.replica()
    trial.turn(survivor, "first")
    points: list[str | int] = []
    named: list[str | int] = [BEFORE_MODEL, DURING_MODEL]
    for point in itertools.chain(named, itertools.count(1)):
        text = f"killed at [{point}]"
        victim = trial.replica((point, signal.SIGKILL), TURN_LEASE_SECONDS="1")
        hold = trial.model.hold(text)
        if point != DURING_MODEL:
            hold.release()
        victim.send(text)
        if point == DURING_MODEL and hold.arrived.wait(PATIENCE):
            points.append(point)
        else:
            points.append(victim.result()[1])
        victim.kill()
        hold.release()
        trial.turn(survivor, text)
        if points[-1] == AFTER_SAVE:  # the save has no more commands to stop at
            break
    tally = trial.tally(survivor)
    tally.points = points
    return tally


def model_fails(trial: Trial) -> Tally:
    replica = trial.replica()
    trial.turn(replica, "first")
    for trial.model_is_down in (True, False):
        trial.turn(replica, "second")
    return trial.tally(replica)


def paused(trial: Trial, point: str | int = AFTER_MODEL) -> Tally:
    """A replica stops between the model and the save, past its lease, while another one goes on."""
    sleeper, other = trial.replica((point, signal.SIGSTOP)), trial.replica(TURN_WAIT_SECONDS="0.2")
    trial.turn(other, "first")
    sleeper.say("paused")
    if (result := other.say("elsewhere", session="another"))[0] != "ok":
        trial.errors.append(f"Another session had to wait: {result[1]}")
    done = trial.turn(other, "meanwhile")
    if trial.on_redis and not done:
        with redis.Redis.from_url(trial.url) as client:  # bring the lease's end forward
            client.pexpire(f"lease/message_store:{SESSION}", 1)
        done = trial.turn(other, "meanwhile")
    sleeper.resume()

    if not trial.note("paused", sleeper.result()):
        trial.turn(other, "paused")
    if not done:
        trial.turn(other, "meanwhile")
    return trial.tally(other)


def store_stops(trial: Trial) -> Tally:
    """The store crashes while the model answers, and is still down for the next turn."""
    replica = trial.replica(TURN_LEASE_SECONDS="6")  # it comes back with the append-only file
    trial.turn(replica, "first")
    hold = trial.model.hold("cut off")
    replica.send("cut off")
    hold.arrived.wait(PATIENCE)
    trial.stop_store()
    try:
        hold.release()
        trial.note("cut off", replica.result())
        trial.turn(replica, "while down")
    finally:
        trial.start_store()
    for text in ("cut off", "while down", "afterwards"):
        if text not in trial.answered:
            trial.turn(replica, text)
    return trial.tally(replica)


def connection_cut(trial: Trial) -> Tally:
    """PostgreSQL ends the holder's connection while the model answers, and another turn runs."""
    holder, other = trial.replica(), trial.replica(TURN_WAIT_SECONDS="2")
    trial.turn(holder, "first")
    hold = trial.model.hold("cut off")
    holder.send("cut off")
    hold.arrived.wait(PATIENCE)
    trial.sql("""SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend'
        AND pid != pg_backend_pid()""")
    done = trial.turn(other, "meanwhile")
    hold.release()
    if not trial.note("cut off", holder.result()):
        trial.turn(holder, "cut off")
    if not done:  # a lease outlives its connection
        trial.turn(other, "meanwhile")
    return trial.tally(other)


def killed_while_paused(trial: Trial) -> dict[str | int, list[str]]:
    """A replica is killed as it waits for an approval, or at each point of acting on the answer.

    Another one gets the answer. Returns what each point's session holds, and the last reply.
    """
    survivor = trial.replica()
    held: dict[str | int, list[str]] = {}
    named: list[str | int] = [WHILE_PAUSED, BEFORE_MODEL]
    for point in itertools.chain(named, itertools.count(1)):
        session = f"killed-{len(held)}"
        trip = None if point == WHILE_PAUSED else (point, signal.SIGKILL)
        victim = trial.replica(trip)
        paused = (survivor if trip else victim).say("Use refund", session=session)[1]
        answer = APPROVE + paused.removeprefix(WAITING)
        reached = victim.say(answer, session=session)[1] if trip else point
        victim.kill()
        reply = survivor.say(answer, session=session)[1]
        held[reached] = [*filter(None, survivor.stored(session)), reply]
        if reached == AFTER_SAVE:
            break
    return held


@dataclass
class Payments:
    """How many of the refund turns ended in each way."""

    paid_once: int = 0
    told_unknown: int = 0  # the result was lost, paid or not, and the model was told so
    paid_twice: int = 0
    wrong: int = 0  # an acknowledged turn is lost, a message is doubled, or a payment is not told


# From the number of commands of each request, the requests to kill and the commands to do it at.
# One past the last command falls between the save and the answer.
KillPoints = Callable[[dict[str, int]], Iterator[tuple[str, int]]]


def at_random(commands: dict[str, int], kills: int = 100) -> Iterator[tuple[str, int]]:
    chance = random.Random(21)
    for _ in range(kills - len(commands)):  # each request's first kill has counted its commands
        [fatal] = chance.choices(list(commands), list(commands.values()))
        yield fatal, chance.randint(1, commands[fatal] + 1)


def at_each_point(commands: dict[str, int]) -> Iterator[tuple[str, int]]:
    for fatal, count in reversed(commands.items()):  # the payment first
        yield from ((fatal, point) for point in range(1, count + 2))


def killed_in_refunds(trial: Trial, points: KillPoints, until_harm: bool = False) -> Payments:
    """Each refund turn on the helpdesk is killed once, and the request goes to another replica."""
    from tool_pairs import NO_RESULT

    survivor, counts = trial.replica(), Payments()
    steps = {"Use refund": WAITING, APPROVE: "Reply to Use refund"}
    commands: dict[str, int] = {}  # of each request, as the first kills count them
    counting: list[tuple[str, str | int]] = [(text, AT_THE_END) for text in steps]
    for number, (fatal, where) in enumerate(itertools.chain(counting, points(commands))):
        session = f"refund-{number}"
        victim = trial.replica((where, signal.SIGKILL), COUNT_FROM_THE_START="1")
        is_right = survivor.say("first", session=session) == ("ok", "Reply to first")
        for text, reply in steps.items():
            if text == fatal:
                status, point = victim.say(text, session=session)
                assert status == "tripped", point
                commands.setdefault(text, point)
                victim.kill()
            is_right &= survivor.say(text, session=session) == ("ok", reply)
        stored = [*filter(None, survivor.stored(session))]
        paid = trial.payments().count(f"account of {session}")
        result = stored.pop(3) if len(stored) > 3 else None
        is_right &= stored == ["first", "Reply to first", "Use refund", "Reply to Use refund"]
        if paid > 1:
            counts.paid_twice += 1
        elif is_right and result == NO_RESULT:
            counts.told_unknown += 1
        elif is_right and paid:
            counts.paid_once += 1
        else:
            counts.wrong += 1
        if until_harm and counts.paid_twice:
            break
    return counts


def stopped_in_mid_stream(trial: Trial) -> tuple[list[str], Tally]:
    """The reader leaves after the model's first piece, and the retry goes to another replica.

    Returns also what was stored in between.
    """
    streaming, other = trial.replica(), trial.replica(TURN_WAIT_SECONDS="0")
    trial.turn(other, "first")
    status, piece = streaming.say(STOP + "stopped", request_id="stopped")
    if status != "ok":
        trial.errors.append(piece)
    between = other.stored()
    trial.turn(other, "stopped")
    return between, trial.tally(other)


def unreadable(trial: Trial) -> tuple[str, bool]:
    """One record is damaged. Returns the next turn's error, and whether the store is unchanged."""
    replica = trial.replica()
    trial.turn(replica, "first")
    trial.turn(replica, "second")
    if trial.on_redis:
        with redis.Redis.from_url(trial.url) as client:
            client.lset(f"message_store:{SESSION}", -2, "{damaged")
    elif "history" in trial.bot:
        trial.sql("UPDATE message_store SET message = '{damaged' WHERE id = 2")
    elif trial.server:
        trial.sql("UPDATE checkpoint_blobs SET blob = ? WHERE channel = 'messages'", b"\xc1")
    else:
        trial.sql("UPDATE checkpoints SET checkpoint = ?", b"\xc1")
    before = trial.records()
    trial.turn(replica, "third")
    return "".join(trial.errors), trial.records() == before


def growth(trial: Trial, turns: int) -> tuple[int, int]:
    """The bytes in the store's records after `turns` turns, and after ten times as many."""
    replica, sizes = trial.replica(), []
    for number in range(1, 10 * turns + 1):
        trial.turn(replica, f"Turn {number:03} asks about the blue kettle and its delivery date.")
        if number in (turns, 10 * turns):
            cells = [cell for record in trial.records() for cell in record]
            sizes.append(sum(len(c if isinstance(c, bytes) else str(c)) for c in cells))
    return sizes[0], sizes[1]
