"""A bot under examination: guarded, in a scratch folder, and talking to the marking model."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from labsupport.bots import BotError, BotProcess, BotRaised, BotTimeout, Spares, library_imports
from labsupport.checks.long_turns import LongTurns
from labsupport.checks.marking_model import MarkingModel
from labsupport.checks.plan import Plan, address_of
from labsupport.checks.report import Verdict
from labsupport.checks.script import TAG, Script, TaggedTurn, forget_prompts
from labsupport.checks.table import processes_needed
from labsupport.checks.target import find_target
from labsupport.conversation.engine import Engine
from labsupport.errors import LabError
from labsupport.model import Tool
from labsupport.signals import unwinding_on_termination

# The most copies of one message that a prompt may hold. Without a limit, the run of a history that
# doubles would never finish.
RUNAWAY_COPIES = 200
_CHANGES_EACH_RUN = re.compile(
    rf"[0-9a-f]{{8}}(-?[0-9a-f]{{4}}){{3}}-?[0-9a-f]{{12}}|0x[0-9a-f]+|\d{{5,}}|{TAG.pattern}"
)


@contextmanager
def open_trial(plan: Plan, spares: Spares | None = None) -> Iterator["Trial"]:
    """Raises LabError when there can be no verdict. Nothing of the bot's outlives the block."""
    with unwinding_on_termination(), ExitStack() as cleanup:
        trial = Trial(plan, spares, cleanup)
        try:
            trial.prove_that_it_runs()
            yield trial
        except BotError as error:
            raise LabError(f"{error}{trial.last_words()}") from None
        finally:
            cleanup.close()
            trial.raise_if_refused()


class Trial:
    def __init__(self, plan: Plan, spares: Spares | None, cleanup: ExitStack) -> None:
        self.plan, self.target, self.script = plan, find_target(plan.bot), Script()
        self.verdicts: dict[str, Verdict] = {}
        self.long_talk: list[TaggedTurn] = []
        self.outgrown: LongTurns | None = None  # what `summary` leaves for `overflow` to go on with
        self.traits: dict[str, Any] = {}  # of the worker's Adapter
        self.extra_check = ""  # that is under way
        self._real_tools: dict[str, bool] = {}  # of those that a request forced a call of
        self._behind_others: set[str] = set()  # named tools that the first prompts did not offer
        self._project = [] if plan.path else self.target.project
        self._allowed, python, file = plan.allowed(), plan.interpreter(), self.target.file
        self._imports = library_imports(file, [*plan.path, *self._project]) if file else []
        self._spares = spares or cleanup.enter_context(closing(Spares(python)))
        self._started: list[BotProcess] = []
        self.is_hosted = plan.hosted or bool(self.target.graph)
        self._to_start = 1 if self.is_hosted else processes_needed(plan.checks)
        try:
            # Start one process for each core; the rest start later.
            self._spares.warm(self._imports, min(self._to_start, os.cpu_count() or 1))
        except OSError as error:
            raise LabError(f"Cannot start {python}: {error.strerror}") from None
        given = {"REDIS_URL": plan.redis_url, "DATABASE_URL": plan.database_url}
        settings = {name: url for name, url in given.items() if url}
        model = MarkingModel(self.script, plan.tools, self._runs_code)
        self.engine = Engine(self._start, model.respond, plan.timeout, settings)
        cleanup.callback(forget_prompts)
        cleanup.callback(self.engine.close)
        self._allowed += map(address_of, [self.engine.model_url, self.engine.redis_url])
        stores = {"{redis_url}": plan.redis_url or self.engine.redis_url}
        stores["{database_url}"] = plan.database_url or self.engine.database_url
        # Without this, snippets/graph_bot.py would find its real threads from the scratch folder.
        self.engine.transcript.settings["CHECKPOINT_FILE"] = str(self.engine.folder / "graph.db")
        for name, value in plan.env.items():
            filled = re.sub("|".join(stores), lambda found: stores[found[0]], value)
            self.engine.transcript.settings[name] = filled

    @property
    def turns(self) -> list[TaggedTurn]:
        return [turn for turn in self.engine.transcript.events if isinstance(turn, TaggedTurn)]

    @property
    def usual_turns(self) -> list[TaggedTurn]:
        return [turn for turn in self.turns if not turn.check]

    @property
    def offered_tools(self) -> list[str]:
        return sorted({t.name for turn in self.turns for c in turn.calls for t in c.prompt.tools})

    def say(self, turn: TaggedTurn, replica: str = "A") -> TaggedTurn:
        turn.replica, turn.check = replica, self.extra_check
        self.engine.take(turn)
        return turn

    def use_tool(
        self, name: str, session: str = "", replica: str = "A", user: str = "", twice: bool = False
    ) -> TaggedTurn:
        """Take a turn in which the model calls a named tool. The turn may raise."""
        turn = self.script.fact(session)
        on_the_way = [*self.plan.tools] if name in self._behind_others else []
        turn.tools, turn.twice, turn.user = (name, *on_the_way), twice, user or turn.user
        with suppress(BotRaised):
            self.say(turn, replica)
        return turn

    def plant_through_tools(self, session: str, user: str) -> list[TaggedTurn]:
        """Give each named tool a fact, and then ask for it."""

        def said(turn: TaggedTurn) -> TaggedTurn:
            turn.user = user
            return self.say(turn)

        turns = []
        for name in self.plan.tools:
            turns.append(self.use_tool(name, session, user=user))
            if turns[-1].paused is not None:
                turns.append(said(self.script.bare("yes", session)))
        if turns:
            turns.append(said(self.script.question(turns[0])))
        return turns

    def keeps_a_fact_for(self, turns: int) -> bool:
        """In a plain conversation. What a bot forgets anyway is for `retention` to report."""
        told = self.say(self.script.fact())
        for topic in range(turns):
            self.say(self.script.small_talk(told.session, topic))
        return self.say(self.script.question(told)).holds(told)

    def talk_on(self, length: int) -> bool:
        """Lengthen the long talk with small talk. False if its history grew out of hand."""
        talk = self.long_talk
        if not talk:
            talk.append(self.say(self.script.fact()))
        while len(talk) < length:
            if talk[-1].tags.count(talk[0].key) > RUNAWAY_COPIES:
                return False
            talk.append(self.say(self.script.small_talk(talk[0].session, len(talk))))
        return True

    def prove_that_it_runs(self) -> None:
        """This also lets the model see how the bot calls it."""
        problem = f"Cannot load {self.target.description}"
        try:
            self.traits = self.engine.ask("A", "traits")
            self.target = replace(self.target, name=self.traits["name"])
            problem = f"{self.target.label} crashed on its first turn"
            told = self.say(self.script.fact())
        except BotRaised as error:
            advice = "".join(f"\n  {line}" for line in self._advice(str(error)))
            raise LabError(f"{problem}: {error}{advice}") from None
        if not told.calls:
            raise LabError(
                "The bot answered, but never called the lab's model, so there is no prompt to "
                "check. Its model client must read its address from the environment, as "
                "LangChain's do, and the bot must not swallow that client's errors."
            )
        self._find_named_tools()

    def _advice(self, error: str) -> Iterator[str]:
        """The options that may cure an error at the start."""
        for name in (name for name, is_real in self._real_tools.items() if is_real):
            yield f"It demands a call of {name}. Allow that with --tool {name}."
        if lacks := self.traits.get("lacks"):
            example = json.dumps(dict.fromkeys(lacks, "..."))
            yield f"Its context has no value for {', '.join(lacks)}. Give --context '{example}'."
        if not self.plan.cwd and (file := self.target.file_named_in(error)):
            yield (
                f"It runs in an empty folder, which has no {file.name}. To run it where that is, "
                f"give --cwd {shlex.quote(str(file.parent))}"
            )

    def _find_named_tools(self) -> None:
        """A tool may be offered only in a second turn, or by a specialist that another leads to."""
        if self.plan.tools.keys() <= set(self.offered_tools):
            return
        with suppress(BotRaised):
            self.say(self.script.question(self.turns[0]))
        self._behind_others = self.plan.tools.keys() - set(self.offered_tools)
        for name in sorted(self._behind_others):
            self.use_tool(name)
            if name not in (offered := self.offered_tools):
                known = f"It offers: {', '.join(offered)}." if offered else "It offers none."
                raise LabError(f"--tool: the bot offers the model no tool {name!r}. {known}")

    def _runs_code(self, tool: Tool) -> bool:
        if tool.name not in self._real_tools:
            process, fields = self._started[-1], list(tool.parameters.get("properties", ()))
            try:
                is_real = process.wait(
                    process.send("is_tool", tool.name, fields), self.plan.timeout
                )
            except BotError:
                return True
            self._real_tools[tool.name] = is_real
        return self._real_tools[tool.name]

    def steady(self, message: str) -> str:
        """A bot's error on one line, less the ids, ports and folders of this run."""
        message = message.replace(str(self.engine.folder), "...")
        return _CHANGES_EACH_RUN.sub("...", " ".join(message.replace("\n  ", "; ").split()))

    def last_words(self) -> str:
        printed = [turn.output for turn in self.turns[-1:]]
        printed += [process.take_output() for process in self._started]
        lines = "".join(printed).strip()[-300:].splitlines()[-3:]
        return "".join(f"\n  It printed: {line}" for line in lines)

    def raise_if_refused(self) -> None:
        if refusal := next(filter(None, (process.refused for process in self._started)), None):
            raise LabError(refusal.message(self.plan.is_exercise)) from None

    def _start(self, folder: Path, environment: Mapping[str, str]) -> BotProcess:
        self.raise_if_refused()
        plan, cwd = self.plan, Path(self.plan.cwd or folder / "bot").expanduser().absolute()
        cwd.mkdir(exist_ok=True)

        def load(process: BotProcess) -> None:
            self._started.append(process)
            where = self.target.source, cwd, environment, plan.path
            options = {"hosted": self.is_hosted, "context": plan.context, "request": plan.request}
            process.load(
                *where, plan.timeout, self.target.name, self._allowed, self._project, options
            )

        loaded = len(self._started)
        try:
            process = self._spares.start(self._imports, load)
        except BotError as error:
            if len(self._started) == loaded:
                python = plan.python or "Python"
                raise LabError(f"Cannot run a bot on {python} (3.9 or later?). {error}") from None
            # A bot that exits while it is imported has crashed as surely as one that raises.
            raise error if isinstance(error, BotTimeout) else BotRaised(str(error)) from None
        self._to_start = max(0, self._to_start - 1)
        self._spares.warm(self._imports, self._to_start)
        return process
