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

from amnesia_check.bots import BotError, BotProcess, BotRaised, BotTimeout, Spares, library_imports
from amnesia_check.bots.addresses import addresses_in, wants_postgres
from amnesia_check.checks.plan import Plan, address_of
from amnesia_check.checks.scenario import (
    FORGETS,
    HAS_USERS,
    HOSTED,
    KEEPS_SESSIONS_APART,
    MAKES_IDS,
    TAKES_A_USER,
)
from amnesia_check.checks.table import processes_needed
from amnesia_check.checks.target import find_target
from amnesia_check.engine.conversation import Engine
from amnesia_check.engine.marking_model import MarkingModel
from amnesia_check.engine.player import Player
from amnesia_check.engine.script import Script, TaggedTurn, forget_prompts
from amnesia_check.engine.steps import Options, UseTool
from amnesia_check.environment import dummy_key_advice
from amnesia_check.errors import LabError
from amnesia_check.model import Tool
from amnesia_check.signals import unwinding_on_termination


@contextmanager
def open_trial(
    plan: Plan, spares: Spares | None = None, script: Script | None = None
) -> Iterator["Trial"]:
    """Raises LabError when there can be no verdict. Nothing of the bot's outlives the block.

    Trials that are judged together share a script, or one tag might be taken for a leak.
    """
    with unwinding_on_termination(), ExitStack() as stack:
        try:
            trial = stack.enter_context(_proven(plan, spares, script, {}))
        except LabError as error:
            if plan.database_url or not wants_postgres(str(error)):
                raise
            trial = stack.enter_context(_proven(plan, spares, script, {"LAB_DATABASE": "postgres"}))
        yield trial


@contextmanager
def _proven(
    plan: Plan, spares: Spares | None, script: Script | None, stores: Mapping[str, str]
) -> Iterator["Trial"]:
    with ExitStack() as cleanup:
        trial = Trial(plan, spares, script or Script(), stores, cleanup)
        try:
            trial.prove_that_it_runs()
            yield trial
        except BotError as error:
            raise LabError(f"{error}{trial.last_words()}") from None
        finally:
            cleanup.close()
            trial.raise_if_refused()


class Trial:
    def __init__(
        self,
        plan: Plan,
        spares: Spares | None,
        script: Script,
        store_settings: Mapping[str, str],
        cleanup: ExitStack,
    ) -> None:
        self.plan, self.target, self.script = plan, find_target(plan.bot), script
        self.traits: set[str] = set()  # as a scenario's `needs` names them
        self.files: list[Path] = []  # the bot's own, with the main one first
        self._lacks: list[str] = []  # the fields of a graph's context that have no value
        self._real_tools: dict[str, bool] = {}  # of those that a request forced a call of
        self._project = [] if plan.path else self.target.project
        self._allowed, python, file = plan.allowed(), plan.interpreter(), self.target.file
        self._imports = library_imports(file, [*plan.path, *self._project]) if file else []
        self._spares = spares or cleanup.enter_context(closing(Spares(python)))
        self._started: list[BotProcess] = []
        self.is_hosted = plan.hosted or bool(self.target.graph)
        self._to_start = 1 if self.is_hosted else processes_needed(plan.checks)
        kills = {"effects", "recovery"} & set(plan.checks) if plan.tools else ()
        self._to_start += plan.further_processes + len(kills) * (not self.is_hosted)
        try:
            self.expect(0)
        except OSError as error:
            raise LabError(f"Cannot start {python}: {error.strerror}") from None
        given = {"REDIS_URL": plan.redis_url, "DATABASE_URL": plan.database_url}
        settings = {name: url for name, url in given.items() if url}
        model = MarkingModel(self.script, plan.tools, self._runs_code)
        self.engine = Engine(self._start, model.respond, plan.timeout, settings, store_settings)
        options = Options(plan.turns, plan.context_tokens, tuple(plan.tools), set(), plan.forget)
        self.engine.app_ids = {} if "new_session" in plan.requests else None
        self.player = Player(self.engine, self.script, options)
        cleanup.callback(forget_prompts)
        cleanup.callback(self.engine.close)
        self._allowed += map(address_of, [self.engine.model_url, self.engine.redis_url])
        self._allowed += addresses_in(self.engine.database_url)
        stores = {"{redis_url}": plan.redis_url or self.engine.redis_url}
        stores["{database_url}"] = plan.database_url or self.engine.database_url
        stores["{model_url}"] = self.engine.model_url
        # Without this, snippets/graph_bot.py would find its real threads from the scratch folder.
        self.engine.transcript.settings["CHECKPOINT_FILE"] = str(self.engine.folder / "graph.db")
        for name, value in plan.env.items():
            filled = re.sub("|".join(stores), lambda found: stores[found[0]], value)
            self.engine.transcript.settings[name] = filled

    @property
    def turns(self) -> list[TaggedTurn]:
        return [turn for turn in self.engine.transcript.events if isinstance(turn, TaggedTurn)]

    @property
    def offered_tools(self) -> list[str]:
        return sorted({t.name for turn in self.turns for c in turn.calls for t in c.prompt.tools})

    @property
    def uncalled_tools(self) -> tuple[str, ...]:
        called = {t.name for turn in self.turns for c in turn.calls for t in c.reply.tool_calls}
        return tuple(name for name in self.offered_tools if name not in called)

    def expect(self, processes: int) -> None:
        """Have spares ready for at least so many further starts, at most one for each core."""
        self._to_start = max(self._to_start, processes)
        self._spares.warm(self._imports, min(self._to_start, max(2, os.cpu_count() or 1)))

    def prove_that_it_runs(self) -> None:
        """This also lets the model see how the bot calls it."""
        problem = f"Cannot load {self.target.description}"
        try:
            self._note_traits(self.engine.ask("A", "traits"))
            problem = f"{self.target.label} crashed on its first turn"
            told = self.player.say(self.script.fact())
        except BotRaised as error:
            advice = "".join(f"\n  {line}" for line in self._advice(str(error)))
            raise LabError(f"{problem}: {error}{advice}") from None
        if not told.calls:
            raise LabError(
                "The bot answered, but never called the lab's model, so there is no prompt to "
                "check. Its model client must read its address from the environment, as "
                "LangChain's do, and the bot must not swallow that client's errors."
            )
        called = {each.name for call in told.calls for each in call.reply.tool_calls}
        self.player.unasked = {run.name for run in told.runs} - called
        self.player.options.watched.difference_update(self.player.unasked)
        self._find_named_tools()

    def _note_traits(self, seen: Mapping[str, Any]) -> None:
        self.target, self._lacks = replace(self.target, name=seen["name"]), seen["lacks"]
        self.files = sorted(map(Path, seen["files"]), key=lambda file: file != self.target.file)
        self.player.options = replace(
            self.player.options,
            watched=set(seen["tools"]),
            has_request_ids=seen["takes_request_id"],
        )
        takes_user, is_graph = seen["takes_user"], seen["is_graph"]
        traits = {
            FORGETS: seen["forgets"] or self.plan.forget,
            MAKES_IDS: "new_session" in self.plan.requests,
            HOSTED: self.is_hosted,
            TAKES_A_USER: takes_user,
            HAS_USERS: takes_user or is_graph,
            KEEPS_SESSIONS_APART: takes_user and not is_graph,
        }
        self.traits = {trait for trait, has_it in traits.items() if has_it}

    def _advice(self, error: str) -> Iterator[str]:
        """The options that may cure an error at the start."""
        for name in (name for name, is_real in self._real_tools.items() if is_real):
            yield f"It demands a call of {name}. Allow that with --tool {name}."
        if lacks := self._lacks:
            example = json.dumps(dict.fromkeys(lacks, "..."))
            yield f"Its context has no value for {', '.join(lacks)}. Give --context '{example}'."
        yield from dummy_key_advice(error)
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
            self.player.say(self.script.question(self.turns[0]))
        self.player.behind_others = self.plan.tools.keys() - set(self.offered_tools)
        for name in sorted(self.player.behind_others):
            if crash := self.player.play([UseTool(name)]).crash:
                raise BotRaised(crash)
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
        self._started = [each for each in self._started if each.alive] or self._started[-1:]

        def load(process: BotProcess) -> None:
            self._started.append(process)
            where = self.target.source, cwd, environment, plan.path
            options: dict[str, Any] = {
                "hosted": self.is_hosted,
                "context": plan.context,
                "request": plan.requests,
            }
            options |= {"tools": list(plan.tools), "forgets_by_request": bool(plan.forget)}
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
        self.expect(0)
        return process
