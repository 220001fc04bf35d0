"""A list of steps, with the words in which a report tells of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from amnesia_check.engine.steps import Overlap, Restart, Step, lines_of, replicas_in

# What a scenario may need of a bot, beside a check that it has passed.
HOSTED = "is hosted"
TAKES_A_USER = "takes a user id"
HAS_USERS = "takes a user id, or is a graph and may read one"
FORGETS = "has a way to delete a session"
MAKES_IDS = "hands out its own session ids"
KEEPS_SESSIONS_APART = "takes a user id, and is no graph, whose threads its caller keeps apart"


@dataclass(frozen=True, eq=False)
class Scenario:
    steps: Sequence[Step]
    story: str = ""  # the evidence of a failure begins with it
    guess: str = ""  # the likely cause of any fault here, if the rule cannot know it
    needs: str = ""
    may_raise: bool = False  # a bot that refuses these steps has broken no rule
    # Scenarios that give the same name go on with one conversation, while that is undisturbed.
    shares: str = ""
    narrower: Sequence["Scenario"] = ()  # played only after a failure, to name its cause
    is_told_in_steps: bool = False  # a report gives them, as a story and as data

    @property
    def kills(self) -> int:
        return sum(line.trouble == "kill" for step in self.steps for line in lines_of(step))

    @property
    def further_processes(self) -> set[str]:
        restarts = {f"restart {n}" for n in range(self.steps.count(Restart()) + self.kills)}
        return restarts | replicas_in(self.steps) - {"A"}

    @property
    def is_the_hosts_job(self) -> bool:
        races = (s.first.session == s.second.session for s in self.steps if isinstance(s, Overlap))
        return bool(self.further_processes) or any(races)


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
