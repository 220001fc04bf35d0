"""The checks. Each row has a file of its name beside this one.

That file has `check(trial)`, which talks to the bot and gives a verdict. It may also have
`review(trial)`, which reads every prompt once all checks have run, and gives a failure or None.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from labsupport.errors import LabError

CRASH_LESSON = "08_tracing_a_forgetful_bot"
PAUSE_LESSON = "14_paused_or_stopped"


@dataclass(frozen=True)
class Row:
    lesson: str  # for a failing bot, unless the verdict knows a better one
    # The order in which checks run. It needs only three processes, and puts last what may damage a
    # store.
    order: int
    # The name of a further process that the check needs, beside the first.
    process: str = ""
    needs_recall: bool = True
    # Such a check runs after the basic ones, and they do not judge its conversations.
    is_extra: bool = False


# In the order of the report.
TABLE = {
    "recall": Row("01_new_memory_every_request", 1, needs_recall=False),
    "isolation": Row("07_whose_memory_is_it", 5, needs_recall=False),
    "restart": Row("02_lost_on_restart", 6, "restarted"),
    "replicas": Row("02_lost_on_restart", 7, "second replica"),
    "concurrency": Row("03_two_messages_at_once", 8, "second replica"),
    "retention": Row("04_evicted_by_token_limit", 2),
    "duplication": Row("06_langgraph_without_checkpointer", 3),
    "structure": Row("05_mismatched_memory_key", 4),
    "text": Row("05_mismatched_memory_key", 9, is_extra=True),
    "tools": Row("13_a_tool_call_with_no_result", 11, is_extra=True),
    "stop": Row(PAUSE_LESSON, 12, is_extra=True),
    "overflow": Row("15_what_the_summary_dropped", 14, is_extra=True),
    "summary": Row("15_what_the_summary_dropped", 13, is_extra=True),
    "users": Row("07_whose_memory_is_it", 10, needs_recall=False, is_extra=True),
}
EVERY_CHECK = tuple(TABLE)
BASIC_CHECKS = tuple(name for name in TABLE if not TABLE[name].is_extra)


def select(only: Iterable[str] = (), skip: Iterable[str] = ()) -> tuple[str, ...]:
    wanted, unwanted = (
        ",".join([names] if isinstance(names, str) else names).replace(",", " ").split()
        for names in (only, skip)
    )
    for name in [*wanted, *unwanted]:
        if name not in TABLE:
            raise LabError(f"There is no check {name!r}. The checks: {', '.join(TABLE)}.")
    wanted = wanted or list(TABLE)
    chosen = tuple(name for name in TABLE if name in wanted and name not in unwanted)
    if not chosen:
        raise LabError("--only and --skip leave no check to run.")
    return chosen


def processes_needed(only: Iterable[str]) -> int:
    return len({"", *(TABLE[name].process for name in select(only))})
