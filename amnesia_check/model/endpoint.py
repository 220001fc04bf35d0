"""The HTTP server: it records every prompt, and can hold a reply to force a race."""

import hmac
import json
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from amnesia_check import limits
from amnesia_check.model import offline
from amnesia_check.model.call_ids import CallIds
from amnesia_check.model.kept_history import KeptHistory
from amnesia_check.model.prompt import Message, ModelError, Prompt, Reply
from amnesia_check.model.wire import format_of
from amnesia_check.model.wire.common import KEPT, MIDWAY, Framing, Json, Route
from amnesia_check.run_secrets import hidden_bytes, new_secret
from amnesia_check.serving import serve_in_background

_NO_SECRET = (
    "The lab's model needs the secret that is in its address. Use the whole address that the "
    "environment gives, such as OPENAI_BASE_URL, with its path."
)


@dataclass
class Hold:
    """A reply that waits for `release()`. `arrived` is set once its prompt and reply exist."""

    text: str
    skip: int = 0
    midway: bool = False  # a stream gets its first words before it waits
    arrived: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    prompt: Prompt | None = None
    reply: Reply | None = None

    def release(self) -> None:
        self.released.set()

    def keep_waiting(self) -> None:
        self.arrived.set()
        self.released.wait()


class Endpoint:
    """Serves `respond` on a free loopback port until it is closed.

    Every user of the machine can reach that port, so `url` holds a secret. It is in the path,
    since not every provider's client sends a key.
    """

    def __init__(self, respond: Callable[[Prompt], Reply] = offline.respond) -> None:
        self.prompts: list[Prompt] = []
        self.kept = KeptHistory()
        self._respond = respond
        self._holds: list[Hold] = []
        self._known: dict[Message, Message] = {}
        self._recorded_bytes = 0
        self._call_ids = CallIds()
        self._lock = threading.Lock()
        server = _Server(("127.0.0.1", 0), _Handler)
        server.endpoint, server.secret = self, new_secret()
        self.url = f"http://127.0.0.1:{server.server_address[1]}/{server.secret}/v1"
        self._stop = serve_in_background(server)

    def hold(self, text: str, skip: int = 0, midway: bool = False) -> Hold:
        """Hold the reply to a prompt that contains `text`, after `skip` such prompts."""
        hold = Hold(text, skip, midway)
        with self._lock:
            self._holds = [*(old for old in self._holds if not old.released.is_set()), hold]
        return hold

    def answer(self, prompt: Prompt, has_ids: bool = True) -> tuple[Reply, Hold | None]:
        """The reply, and the hold that it still has to wait for in the middle of a stream."""
        with self._lock:
            prompt = self._record(prompt if has_ids else self._call_ids.restored(prompt))
            free = (h for h in self._holds if h.prompt is None and not h.released.is_set())
            hold = next((h for h in free if h.text in prompt.text), None)
            if hold and hold.skip:
                hold.skip, hold = hold.skip - 1, None
            elif hold:
                hold.prompt = prompt
        reply = self._respond(prompt)
        self._call_ids.note(prompt, reply)
        if hold:
            hold.reply = reply
            if not hold.midway:
                hold.keep_waiting()
        return reply, hold if hold and hold.midway else None

    def _record(self, prompt: Prompt) -> Prompt:
        # Each prompt repeats the history. Sharing its messages keeps the record small.
        new = [message for message in prompt.messages if message not in self._known]
        size = 8 * len(prompt.messages) + sum(sys.getsizeof(message.text) for message in new)
        if self._recorded_bytes + size > limits.RECORD_BYTES:
            raise ModelError(
                413,
                f"The lab's model keeps {limits.RECORD_BYTES // limits.MB} MB of prompts, and "
                "that record is full. Start over, or run the lesson's first cell again.",
            )
        self._recorded_bytes += size
        messages = tuple(self._known.setdefault(message, message) for message in prompt.messages)
        self.prompts.append(replace(prompt, messages=messages))
        return self.prompts[-1]

    def forget(self) -> None:
        """Empty the record and the provider's store, and let go of every held reply."""
        with self._lock:
            self.prompts, self._known, self._recorded_bytes = [], {}, 0
            self._call_ids, self.kept = CallIds(), KeptHistory()
            for hold in self._holds:
                hold.release()

    def close(self) -> None:
        for hold in self._holds:
            hold.release()
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Server(socketserver.ThreadingTCPServer):
    endpoint: Endpoint
    secret: str
    request_queue_size = 1024

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Bots are killed in mid-request on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        secret, _, rest = unquote(path).removeprefix("/").partition("/")
        form = format_of(path := f"/{rest}")
        try:
            # A tool's error may quote an address. A prompt is shown, and may go to a real model.
            body = hidden_bytes(self._read_body())
            if not hmac.compare_digest(secret.encode(), self.server.secret.encode()):
                raise ModelError(401, _NO_SECRET)
            if kept := KEPT.fullmatch(path):
                return self._manage(body, kept[1].split("/"), dict(parse_qsl(query)))
            self._answer(body, *form.find(path))
        except ModelError as error:
            self._send(form.status(error), form.error(error))

    do_GET = do_PUT = do_DELETE = do_POST

    def _read_body(self) -> bytes:
        size = int(self.headers.get("Content-Length") or 0)
        if size <= limits.REQUEST_BYTES:
            return self.rfile.read(size)
        # A client reads no answer until it has sent everything.
        for start in range(0, size, limits.MB):
            self.rfile.read(min(limits.MB, size - start))
        most = limits.REQUEST_BYTES // limits.MB
        raise ModelError(413, f"The lab's model takes up to {most} MB a request, not {size:,} B.")

    def _manage(self, raw: bytes, path: list[str], query: dict[str, str]) -> None:
        with _reading():
            kept = self.server.endpoint.kept
            self._send(200, kept.manage(self.command, path, query, json.loads(raw or "{}")))

    def _answer(self, raw: bytes, route: Route | Callable[[Json], Json], model: str) -> None:
        kept = self.server.endpoint.kept
        with _reading():
            body: Json = json.loads(raw or "{}")
            body["model"] = body.get("model") or model
            if not isinstance(route, Route):
                return self._send(200, route(body))
            before, unknown = kept.before(body) if route.keeps_history else ([], None)
            asked = route.read(body, before) if route.keeps_history else route.read(body)
            prompts = [
                replace(prompt, refusal=unknown or route.refusal(body, prompt))
                for prompt in (asked if isinstance(asked, list) else [asked])
            ]
        answers = [self.server.endpoint.answer(prompt, route.keeps_ids) for prompt in prompts]
        replies, holds = zip(*answers, strict=True)
        whole = route.write(body, *zip(prompts, replies, strict=True))
        if route.keeps_history:
            kept.keep(body, before, whole)
        if not body.get("stream", route.streams):
            return self._send(200, whole)
        self._stream([*route.stream(body, whole)], route.framing, next(filter(None, holds), None))

    def _send(self, status: int, answer: object) -> None:
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Should-Retry", "false")  # OpenAI, Anthropic and Groq honour this
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events: list[Json], framing: Framing, hold: Hold | None) -> None:
        self.send_response(200)
        self.send_header("Content-Type", framing.content_type)
        # With a Content-Length, AWS's client would wait for the end before it shows any words.
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        frames = [b"" if event is MIDWAY else framing.frame(event) for event in events]
        if hold:
            midway = frames.index(b"") if b"" in frames else 1
            self.wfile.write(_chunk(frames[:midway]))
            del frames[:midway]
            hold.keep_waiting()
        self.wfile.write(_chunk([*frames, framing.end]) + b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(400, f"The lab's model cannot take this request: {error!r}") from None


def _chunk(frames: list[bytes]) -> bytes:
    data = b"".join(frames)
    return data and b"%x\r\n%b\r\n" % (len(data), data)  # an empty one would end the stream
