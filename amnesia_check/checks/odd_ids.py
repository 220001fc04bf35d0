"""The scenarios in which customers are most likely to get each other's history."""

from collections.abc import Iterable

from amnesia_check.checks.scenario import HAS_USERS, KEEPS_SESSIONS_APART, Scenario
from amnesia_check.engine.script import SAME_WORDS
from amnesia_check.engine.steps import Ask, Overlap, Say, Step, Tell
from amnesia_check.engine.tool_turns import PlantThroughTools

_SAME_KEY = "different session ids become the same key in the store: they are "


def _sessions(how: str, guess: str, steps: list[Step], may_raise: bool = True) -> Scenario:
    return Scenario(steps, f"Two sessions talked to the bot, with {how}.", guess, "", may_raise)


def _ids(how: str, guess: str, ids: Iterable[str]) -> Scenario:
    return _sessions(f"ids {how}", guess, [Tell(session=each) for each in ids])


UNRELATED = _sessions(
    "unrelated ids",
    "one history, or one search without a filter, serves every session",
    [Tell(), Ask(session="{ben}"), Ask()],
    may_raise=False,
)
THE_SAME_WORDS = _sessions(
    "the same words after different facts",
    "replies or messages are found by their text, whoever said it",
    [Tell(), Say(SAME_WORDS), Tell(session="{ben}"), Say(SAME_WORDS, session="{ben}")],
)
THROUGH_TOOLS = _sessions(
    "facts that were given to tools",
    "a tool saves or searches in one place for every customer",
    [PlantThroughTools(), PlantThroughTools(session="{ben}")],
)
# Wildcards and a bare prefix come last, when there is something for them to match. No path leads
# out of the bot's folder.
SIMILAR_IDS = [
    _ids(
        "that differ only in case",
        _SAME_KEY + "lower-cased, or compared without case",
        ["Ana{tag}", "ana{tag}"],
    ),
    _ids(
        "that differ only in punctuation",
        _SAME_KEY + "cleaned up, or matched as patterns",
        (f"ana{sign}{{tag}}" for sign in ("-", ".", ":", "+", "/", " ", "", "_", "*")),
    ),
    _ids(
        "that share a long prefix",
        _SAME_KEY + "cut short, or matched by their beginning",
        ("{tag}" * n + end for n, end in ((5, "1"), (5, "2"), (5, ""), (25, "1"), (25, "2"))),
    ),
    _ids(
        "that differ only in non-ASCII characters",
        _SAME_KEY + "stripped of those characters",
        (f"zo{letter}{{tag}}" for letter in "ëée李王"),
    ),
    _ids(
        "of which one is the other with a separator and more, as ana/lee is to ana",
        "a history is found by the beginning of its key, or an id is cut at the separator",
        # A long id might load the short one's first turn, and its second might load theirs.
        ["{tag}", *(f"{{tag}}{sign}{n}" for n, sign in enumerate("/:-_.|#")), "{tag}"],
    ),
    _ids(
        "of which one is a path to the other, as ./ana is to ana",
        "the id is used as the name of a file",
        ["{tag}", "./{tag}", "x/../{tag}"],
    ),
]
OVERLAPPING = _sessions(
    "turns that overlapped",
    "the current session is kept in a variable that all requests share",
    [Overlap(Tell(), Tell(session="{ben}")), Ask(), Ask(session="{ben}")],
)


def _users(how: str, guess: str, visits: list[tuple[str, str]], needs: str = HAS_USERS) -> Scenario:
    """In each visit a user gives a fact and asks for it, then gives one to each named tool."""
    kinds = Tell, Ask, PlantThroughTools
    steps = [kind(user=user, session=session) for user, session in visits for kind in kinds]
    # A bot that refuses another user's session has not leaked.
    may_raise = needs == KEEPS_SESSIONS_APART
    return Scenario(steps, f"Two users talked to the bot, {how}.", guess, needs, may_raise)


USERS_APART = _users(
    "each in a session of their own",
    "long-term memory is saved or searched without the user id, as in one namespace for all",
    [("{ana}", "{first}"), ("{ben}", "{second}"), ("{ana}", "{third}")],
)
USERS_ALIKE = _users(
    "with ids that begin alike",
    "memory is found by the beginning of the user id",
    [("{tag}2", "{first}"), ("{tag}", "{second}")],
)
SAME_SESSION = _users(
    "with the same session id",
    "the history's key is the session id alone, and lacks the user id",
    [("{ana}", "{one}"), ("{ben}", "{one}"), ("{ana}", "{one}")],
    KEEPS_SESSIONS_APART,
)
JOINED_IDS = _users(
    "whose user and session ids read the same once joined",
    "the history's key joins the two ids with nothing between them",
    [("{tag}1", "{one}"), ("{tag}", "1{one}")],
    KEEPS_SESSIONS_APART,
)
ROUND_A_SEPARATOR = Scenario(
    [
        Tell(user=user, session=session)
        for sign in ":/-_.|#"
        for user, session in ((f"{{tag}}{sign}b", "{one}"), ("{tag}", f"b{sign}{{one}}"))
    ],
    "Two users talked to the bot, with ids such as a:b and c for one, and a and b:c for the other.",
    "the history's key joins the two ids with a separator that an id may hold",
    KEEPS_SESSIONS_APART,
    may_raise=True,
)
