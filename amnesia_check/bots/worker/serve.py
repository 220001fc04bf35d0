"""The worker's side of the channel: JSON lines in, JSON lines out.

The channel is the original standard input and output. The bot gets an empty input, and its prints
go to standard error, so it cannot corrupt a message.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import queue
import signal
import sys
import tempfile
import threading
import traceback
import uuid
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Callable

from amnesia_check import deprecations, tokens
from amnesia_check.bots.worker import (
    azure,
    finding,
    guard,
    library_events,
    loading,
    reporting,
    stopping,
    tool_watch,
)
from amnesia_check.bots.worker.adapter import Adapter, Sent
from amnesia_check.bots.worker.background import OUR_THREADS, Background

END_OF_OUTPUT = b"\0end of output\0"
BACKGROUND_OPS = ("settle", "note_turns_in_flight", "is_tool", "arm", "hang_up")
Request = dict[str, Any]


def _start(target: Callable[..., Any], *args: Any) -> None:
    threading.Thread(target=target, args=args, name=OUR_THREADS, daemon=True).start()


async def _awaited(value: Any) -> Any:
    if inspect.isawaitable(value):
        value = await value
    return iter([chunk async for chunk in value]) if inspect.isasyncgen(value) else value


class Worker:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._answers = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._answering = threading.Lock()
        self._main_queue: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._main_is_busy = False
        # One loop for the life of the process: ChatOpenAI shares one async client.
        # It is a selector loop because async psycopg refuses the default loop of Windows.
        self._loop = asyncio.SelectorEventLoop()
        self._starting_loop = threading.Lock()
        self._is_async = False
        self._folders: list[str] = []
        self._module: ModuleType | None = None
        self._bot: Adapter | None = None
        self._name = ""
        self._events = library_events.LibraryEvents()

    def run(self) -> None:
        """Serve on the thread that loads the bot: SQLite connections are tied to it."""
        self._send({"pid": os.getpid()})
        deprecations.hide_legacy_notices()
        _start(self._listen)
        while not self._is_async:
            self._serve(self._main_queue.get())
        self._loop.run_forever()

    def _listen(self) -> None:
        try:
            for line in self._requests:
                self._dispatch(json.loads(line))
        finally:
            # The parent has gone. Take along whatever the bot started, where the system allows it.
            if sys.platform != "win32":
                os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(0)

    def _dispatch(self, request: Request) -> None:
        if request["op"] == "where":
            return self._answer(request, value=self._where())
        self._send({"id": request["id"], "entered": True})
        if request["op"] in BACKGROUND_OPS:
            _start(self._serve, request)
        elif self._is_async:
            asyncio.run_coroutine_threadsafe(self._serve_on_loop(request), self._loop)
        elif self._main_is_busy and self._bot:
            _start(self._serve, request)
        else:
            self._main_is_busy = True
            self._main_queue.put(request)

    def _serve(self, request: Request) -> None:
        try:
            value = self._call(request)
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                if self._starting_loop.acquire(blocking=False):
                    _start(self._loop.run_forever)
                value = asyncio.run_coroutine_threadsafe(_awaited(value), self._loop).result()
            answer = {"value": self._plain(request, value)}
        except BaseException as error:
            answer = {"error": reporting.describe(error, self._folders)}
        if threading.current_thread() is threading.main_thread():
            self._main_is_busy = False
        self._answer(request, **answer)

    async def _serve_on_loop(self, request: Request) -> None:
        try:
            value = await _awaited(self._call(request))
            answer = {"value": self._plain(request, value)}
        except BaseException as error:
            answer = {"error": reporting.describe(error, self._folders)}
        self._answer(request, **answer)

    def _call(self, request: Request) -> Any:
        op, args = request["op"], request["args"]
        if op == "preload":
            return loading.preload(*args)
        if op == "load":
            return self._load(*args)
        if op == "note_turns_in_flight":
            return self._background.note_turns_in_flight()
        if op == "settle":
            self._background.settle()
            return self._events.take()
        if op == "execute":
            return exec(args[0], vars(self._module))
        if op in ("chat", "stop"):
            return self._chat(*args)
        if op == "traits":
            return self._traits()
        if op == "arm":
            return self._tools.arm(*args)
        if op == "hang_up":
            return stopping.hang_up()
        if op == "is_tool":
            return library_events.is_tool(*args)
        # `stored` and `details` are optional.
        fallback = getattr(self._bot, op, lambda _session: None)
        return getattr(self._module, op, fallback)(*args)

    def _traits(self) -> dict[str, Any]:
        keys = "takes_user", "takes_request_id", "is_graph", "lacks"
        modules = list(sys.modules.values())
        files = (vars(each).get("__file__") for each in modules if isinstance(each, ModuleType))
        return {key: getattr(self._bot, key) for key in keys} | {
            "name": self._name,
            "forgets": bool(self._forget),
            "tools": sorted(self._tools.found),
            "files": [file for file in files if file and reporting.is_own(file, self._folders)],
        }

    def _chat(
        self,
        session: str,
        text: str,
        user: str = "",
        request: str = "",
        act: str = "",
        stop_at: str | None = None,
    ) -> Any:
        assert self._bot
        self._events.watch_graphs()
        sent = Sent(session, text, user or session, request or str(uuid.uuid4()), act)
        if act == "forget" and self._forget:
            return self._forget(sent)
        if stop_at is None:
            return self._bot.chat(sent)
        return stopping.stop_reading(self._bot.stream(sent), stop_at)

    def _plain(self, request: Request, value: Any) -> Any:
        if request["op"] in ("settle", "stop", "traits", "is_tool", "hang_up"):
            return value
        if request["op"] == "stored" and value is not None:
            items = [value] if isinstance(value, str) else value
            return [reporting.speaker_and_text(item) for item in items]
        if isinstance(value, Iterator):  # a streamed reply
            return "".join(map(reporting.text_of, value))
        return None if value is None else reporting.text_of(value)

    def _load(
        self,
        source: str,
        cwd: str,
        environment: dict[str, str],
        path: list[str],
        name: str,
        allowed: list[list[Any]] | None,
        project: list[str],
        options: dict[str, Any],
    ) -> None:
        os.chdir(cwd)
        os.environ.update(environment)
        tempfile.tempdir = None  # a library that was imported ahead may have looked it up
        sys.path += path
        sys.argv = [source]
        self._folders = [folder for folder in (os.path.dirname(source), *path, *project) if folder]
        tokens.register()
        azure.hide_openai_address()
        if allowed is not None:
            guard.switch_off_dotenv()
            guard.install(allowed, self._send)
        sys.dont_write_bytecode = True  # nothing is written beside the bot
        asyncio.set_event_loop(self._loop)
        self._tools = tool_watch.ToolWatch(options.get("tools", []), self._tell)
        self._module = loading.load_module(source, project)
        asyncio.set_event_loop(self._loop)  # again, as asyncio.run() unsets it
        self._name = name or finding.choose_name(self._module, options)
        self._bot = finding.adapt(self._module, self._name, options, self._loop)
        has_own_way = options.get("forgets_by_request")
        self._forget = (
            None if has_own_way else finding.forgetter(self._module, self._bot.takes_user)
        )
        self._tools.find_tools(self._folders)
        self._background = Background(self._loop, self._folders)
        self._is_async = self._bot.is_async

    def _where(self) -> list[str]:
        stacks = map(traceback.extract_stack, sys._current_frames().values())
        return [line for stack in stacks for line in reporting.own_lines(stack, self._folders)]

    def _answer(self, request: Request, **answer: Any) -> None:
        # Output travels on another pipe. The mark tells the parent that it has all of it.
        os.write(2, END_OF_OUTPUT)
        self._send({"id": request["id"], **answer})

    def _tell(self, event: dict[str, Any]) -> None:
        self._send({"event": event})

    def _send(self, message: dict[str, Any]) -> None:
        with self._answering:
            self._answers.write(json.dumps(message).encode() + b"\n")
            self._answers.flush()
