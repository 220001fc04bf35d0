"""Talk to an ASGI app as a server would, with its lifespan, but through no socket."""

from __future__ import annotations

import asyncio
import codecs
import inspect
import json
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote, unquote

from amnesia_check.bots.worker.adapter import Adapter, NoBot, Sent, filled

_ASGI = {"version": "3.0", "spec_version": "2.3"}
_ID_FIELDS = ("threadid", "sessionid", "conversationid", "chatid", "id")
EXAMPLE = '{"id": "{session}", "message": "{text}"}'


class HttpError(Exception):
    pass


def is_app(value: Any) -> bool:
    if not callable(value) or inspect.isclass(value) or "Router" in type(value).__name__:
        return False
    try:
        return list(inspect.signature(value).parameters) == ["scope", "receive", "send"]
    except (TypeError, ValueError):
        return False


def adapt(
    app: Any, name: str, requests: dict[str, Any], loop: asyncio.AbstractEventLoop
) -> Adapter:
    """`requests` has one for each act that has a route of its own, and under "" the usual one."""
    if not requests:
        routes = getattr(app, "routes", ())
        posts = [each.path for each in routes if "POST" in (getattr(each, "methods", None) or ())]
        known = f" Its POST routes: {', '.join(posts)}." if posts else ""
        example = f"--request 'POST {(posts or ['/chat'])[0]} {EXAMPLE}'"
        raise NoBot(f"{name} is an ASGI app. Say how to ask it, as in {example}.{known}")
    server, usual = _Server(app, requests), json.dumps(requests[""])
    loop.run_until_complete(server.start())
    takes_user, has_id = "{user}" in usual and "{session}" in usual, "{request}" in usual
    return Adapter(server.chat, server.stream, takes_user, is_async=True, takes_request_id=has_id)


def _session_in(reply: str) -> str:
    try:
        given = json.loads(reply)
    except ValueError:
        given = reply.strip()
    if isinstance(given, dict):
        fields = {key.replace("_", "").lower(): value for key, value in given.items()}
        given = next((fields[key] for key in _ID_FIELDS if key in fields), None)
    if not isinstance(given, (str, int)) or given == "":
        raise HttpError(f"--new-session: the reply has no thread_id or id: {reply[:300]}")
    return str(given)


class _Server:
    def __init__(self, app: Any, requests: dict[str, Any]) -> None:
        self._app, self._requests, self._state = app, requests, dict[str, Any]()

    async def start(self) -> None:
        events: asyncio.Queue[Any] = asyncio.Queue()
        events.put_nowait({"type": "lifespan.startup"})
        scope = {"type": "lifespan", "asgi": _ASGI, "state": self._state}
        self._lifespan = _Exchange(self._app, scope, events)
        # An app that raises at once has no lifespan, which the protocol allows.
        answer = await self._lifespan.next_message(raising=False)
        if answer and answer["type"] == "lifespan.startup.failed":
            await self._lifespan.task
            raise NoBot(f"the app failed to start. {answer.get('message', '')}")

    async def chat(self, sent: Sent) -> str:
        reply = await self.stream(sent)
        reply = reply if isinstance(reply, str) else "".join([piece async for piece in reply])
        return _session_in(reply) if sent.act == "new_session" else reply

    async def stream(self, sent: Sent) -> Any:
        """A reply of known length is given whole, since a customer cannot stop it part-way."""
        request = self._requests.get(sent.act, self._requests[""])
        scope, body = self._scope(request, sent._asdict())
        events: asyncio.Queue[Any] = asyncio.Queue()
        events.put_nowait({"type": "http.request", "body": body, "more_body": False})
        exchange = _Exchange(self._app, scope, events)
        try:
            head = await exchange.next_message()
        except asyncio.CancelledError:  # the caller has hung up, which cancels no handler
            events.put_nowait({"type": "http.disconnect"})
            raise
        if head is None:
            raise HttpError("the app sent no response")
        pieces = exchange.pieces()
        if head["status"] < 300 and b"content-length" not in dict(head.get("headers", ())):
            return pieces
        reply = "".join([piece async for piece in pieces])
        if head["status"] >= 300:
            asked = f"{scope['method']} {request['path']}"
            raise HttpError(f"{asked} was answered with {head['status']}: {reply[:300]}")
        return reply

    def _scope(self, request: Any, values: dict[str, str]) -> tuple[dict[str, Any], bytes]:
        body = b""
        target = filled(request["path"], values, lambda value: quote(value, safe=""))
        path, _, query = quote(target, safe="/?&=%:@+,;").partition("?")
        headers = {"host": "localhost"}
        if "json" in request:
            body = json.dumps(filled(request["json"], values)).encode()
            headers["content-type"] = "application/json"
        elif "form" in request:
            body = filled(request["form"], values, lambda value: quote(value, safe="")).encode()
            headers["content-type"] = "application/x-www-form-urlencoded"
        headers |= {"content-length": str(len(body)), **filled(request["headers"], values)}
        if any("\n" in value or "\r" in value for value in headers.values()):
            raise HttpError("a header cannot carry a line break")
        return {
            "type": "http",
            "asgi": _ASGI,
            "http_version": "1.1",
            "method": request["method"],
            "scheme": "http",
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "root_path": "",
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            "client": ("127.0.0.1", 50000),
            "server": ("localhost", 80),
            "state": dict(self._state),
        }, body


class _Exchange:
    """One call of the app."""

    def __init__(self, app: Any, scope: dict[str, Any], events: asyncio.Queue[Any]) -> None:
        self._events, self._sent = events, asyncio.Queue[Any]()
        self.task = asyncio.ensure_future(app(scope, events.get, self._send))
        self.task.add_done_callback(lambda _: self._sent.put_nowait(None))

    async def _send(self, message: dict[str, Any]) -> None:
        self._sent.put_nowait(message)

    async def next_message(self, raising: bool = True) -> Any:
        message = await self._sent.get()
        if message is None and (error := self.task.exception()) and raising:
            raise error
        return message

    async def pieces(self) -> AsyncIterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        try:
            while message := await self.next_message():
                yield decoder.decode(message.get("body", b""))
                if not message.get("more_body"):
                    self._events.put_nowait({"type": "http.disconnect"})
        finally:
            self._events.put_nowait({"type": "http.disconnect"})
            await asyncio.wait([self.task])
