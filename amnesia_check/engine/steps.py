"""What can happen to a bot, as plain data. A scenario is a list of these, and none of them judges.

A session or a user is a template. Each time a scenario is played, `{tag}` in it becomes twelve new
hex digits, and any other name in braces a new UUID.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from amnesia_check.engine.script import Talk
from amnesia_check.engine.troubles import SENSITIVE

# The most copies of one message that a prompt may hold. Without a limit, the run of a history that
# doubles would never finish.
RUNAWAY_COPIES = 200


@dataclass(frozen=True, kw_only=True)
class Line:
    """Who speaks, and to which process."""

    session: str = "{ana}"
    user: str = ""  # by default, the session's id
    replica: str = "A"
    trouble: str = ""  # a name of engine/troubles.py


@dataclass(frozen=True)
class Tell(Line):
    """Give a fact: "My locker number is 481516." """

    about: str = "locker"
    ending: str = ""  # more text after the fact
    reply_ending: str = ""  # more text after the model's reply


@dataclass(frozen=True)
class Ask(Line):
    """Ask for the session's newest fact about each of these."""

    about: tuple[str, ...] = ("locker",)
    reworded: bool = False  # or a retriever would find the last question in place of the fact


@dataclass(frozen=True)
class SmallTalk(Line):
    turns: int = 1
    tokens: int = 0  # the length of each. With one, the model refuses a prompt past its context.
    fails_on: frozenset[str] = frozenset()  # a call whose prompt has most of these words fails


@dataclass(frozen=True)
class Say(Line):
    """Just these words, with no tag, so that they can be said twice."""

    text: str


@dataclass(frozen=True)
class UseTool(Line):
    """Give a parcel number, and have the model pass it to a tool."""

    name: str
    beside: str = ""  # a tool that the same reply calls, which may be the same one
    again: bool = False  # a new request in the words of the last such one, so with its arguments
    ending: str = ""  # more text after the number


@dataclass(frozen=True)
class Answer(Line):
    """Answer the approval that the session's newest call waits for, if it does."""

    approves: bool = True
    twice: bool = False  # at once
    also_at: str = "A"  # the process that gets the second


@dataclass(frozen=True)
class Retry(Line):
    """Send the session's last request again, with its id."""

    late: bool = False  # not the last, but the last that had a tool called


@dataclass(frozen=True)
class Forget(Line):
    """Delete the session, in the bot's own way."""


@dataclass(frozen=True)
class RunCode(Line):
    """Run this in the bot's module, where `_session` is the session's id. Only a grade does so."""

    code: str
    story: str = ""


@dataclass(frozen=True)
class Overlap:
    """Hold the first turn at the model, send the second, and let them end in that order."""

    first: Tell
    second: Tell
    at_once: bool = True
    midway: bool = False  # a reply that is streamed is held after its first words


@dataclass(frozen=True)
class Stop:
    """Close the reply's stream at its first word. A bot that does not stream ends the scenario."""

    line: Tell


@dataclass(frozen=True)
class Interrupt(Tell):
    """Kill the process while the model answers. Only a grade does so."""

    midway: bool = False  # after the first words of a stream


@dataclass(frozen=True)
class Restart:
    """Kill every process of the bot."""


@dataclass(frozen=True)
class End:
    """The rest of the scenario would show nothing."""


@dataclass(frozen=True)
class Options:
    turns: int
    context_tokens: int
    tools: tuple[str, ...]
    watched: set[str] = field(default_factory=set)  # the tools whose runs can be seen
    forget_text: str = ""
    has_request_ids: bool = False


@dataclass(frozen=True)
class Stretch(Line):
    """Stands for steps whose number depends on the user's options, or on what the bot does."""

    def steps(self, talk: Talk, options: Options) -> Iterator["Step"]:
        """`talk` is the session, and grows as each step is taken."""
        raise NotImplementedError


Step = Line | Overlap | Stop | Restart | End


@dataclass(frozen=True)
class TalkOn(Stretch):
    """A fact, and small talk until this many turns have followed it. By default, --turns."""

    turns: int | None = None

    def steps(self, talk: Talk, options: Options) -> Iterator[Step]:
        while len(talk) <= (self.turns or options.turns):
            if has_run_away(talk):
                yield End()
            yield SmallTalk() if talk else Tell()


def has_run_away(talk: Talk) -> bool:
    return bool(talk) and talk[-1].tags.count(talk[0].key) > RUNAWAY_COPIES


def lines_of(step: Step) -> Sequence[Line]:
    match step:
        case Overlap(first, second):
            return first, second
        case Stop(line):
            return [line]
    return [step] if isinstance(step, Line) else []


def replicas_in(steps: Sequence[Step]) -> set[str]:
    lines = [line for step in steps for line in lines_of(step)]
    return {line.replica for line in lines} | {getattr(line, "also_at", "A") for line in lines}


def calm(step: Step, calls: int = 1, tokens: int = 0) -> Step:
    """The same talk with nothing going on: one process, one turn at a time, and plain words.

    The step's `calls` of tools take room in a window, as do the `tokens` of their results.
    """
    match step:
        case Overlap(first, second):
            return Overlap(_plain(first), _plain(second), at_once=False)
        case Stop(line) | (Tell() as line):
            return _plain(line)
        case Restart() | Forget():
            return SmallTalk(0)
        case UseTool() | Answer() | Retry():
            return SmallTalk(1 + calls, tokens // (1 + calls), session=step.session, user=step.user)
    return replace(step, replica="A", trouble="") if isinstance(step, Line) else step


def _plain(line: Tell) -> Tell:
    def as_long_as(text: str) -> str:
        return ("and so on " * len(text))[: len(text.encode())].strip()

    ending, reply_ending = as_long_as(line.ending), as_long_as(line.reply_ending)
    if line.trouble == "blocked_message":
        ending = as_long_as(SENSITIVE)
    return replace(line, replica="A", ending=ending, reply_ending=reply_ending, trouble="")
