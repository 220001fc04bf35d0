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
import threading
import traceback
from types import ModuleType
from typing import Any, Callable

from labsupport import deprecations, tokens
from labsupport.worker import loading, reporting

END_OF_OUTPUT = b"\0end of output\0"
Request = dict[str, Any]


class Worker:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._answers = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._answering = threading.Lock()
        self._main_queue: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._main_is_busy = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._folders: list[str] = []
        self._module: ModuleType | None = None
        self._chat: Callable[..., Any] | None = None

    def run(self) -> None:
        """Serve on the thread that loads the bot: SQLite connections are tied to it."""
        deprecations.hide_legacy_notices()
        threading.Thread(target=self._listen, daemon=True).start()
        while self._loop is None:
            self._serve(self._main_queue.get())
        self._loop.run_forever()

    def _listen(self) -> None:
        for line in self._requests:
            request = json.loads(line)
            if request["op"] == "where":
                self._answer(request, value=self._where())
                continue
            self._send({"id": request["id"], "entered": True})
            if self._loop:
                asyncio.run_coroutine_threadsafe(self._serve_on_loop(request), self._loop)
            elif self._main_is_busy and self._chat:
                threading.Thread(target=self._serve, args=(request,), daemon=True).start()
            else:
                self._main_is_busy = True
                self._main_queue.put(request)
        # The parent has gone. Take along whatever the bot started, where the system allows it.
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)

    def _serve(self, request: Request) -> None:
        try:
            value = self._call(request)
            if inspect.iscoroutine(value):
                value = asyncio.run(value)
            answer = {"value": self._plain(request, value)}
        except BaseException as error:
            answer = {"error": reporting.describe(error, self._folders)}
        if threading.current_thread() is threading.main_thread():
            self._main_is_busy = False
        self._answer(request, **answer)

    async def _serve_on_loop(self, request: Request) -> None:
        try:
            value = self._call(request)
            if inspect.isawaitable(value):
                value = await value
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
        if op == "chat":
            assert self._chat
            return self._chat(*args)
        # `stored` and `details` are optional.
        return getattr(self._module, op, lambda _session: None)(*args)

    def _plain(self, request: Request, value: Any) -> Any:
        if request["op"] == "stored" and value is not None:
            items = [value] if isinstance(value, str) else value
            return [reporting.speaker_and_text(item) for item in items]
        return None if value is None else reporting.text_of(value)

    def _load(self, file: str, cwd: str, environment: dict[str, str], path: list[str]) -> None:
        os.chdir(cwd)
        os.environ.update(environment)
        sys.path += path
        self._folders = [os.path.dirname(file), *path]
        tokens.register()
        sys.dont_write_bytecode = True  # nothing is written beside the bot
        self._module = loading.load_module(file)
        chat = getattr(self._module, "chat", None)
        if not callable(chat):
            raise LookupError("the bot defines no function chat(session_id, text)")
        if inspect.iscoroutinefunction(chat):
            # One loop for the life of the process: ChatOpenAI shares one async client.
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        self._chat = chat

    def _where(self) -> list[str]:
        stacks = map(traceback.extract_stack, sys._current_frames().values())
        return [line for stack in stacks for line in reporting.own_lines(stack, self._folders)]

    def _answer(self, request: Request, **answer: Any) -> None:
        # Output travels on another pipe. The mark tells the parent that it has all of it.
        os.write(2, END_OF_OUTPUT)
        self._send({"id": request["id"], **answer})

    def _send(self, message: dict[str, Any]) -> None:
        with self._answering:
            self._answers.write(json.dumps(message).encode() + b"\n")
            self._answers.flush()
