"""Which model answers in the lessons: the offline one, or a real one when the user asks."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from amnesia_check.errors import LabError
from amnesia_check.model import offline
from amnesia_check.model.prompt import ModelError, Prompt, Reply
from amnesia_check.model.wire.common import Json, text_of
from amnesia_check.model.wire.openai_chat import chat_message, read_calls
from amnesia_check.model.wire.openai_responses import CUT_SHORT, read_items

REPLY_SECONDS = 120
# The names that langchain-openai sends to the Responses API. It adds gpt-6 when there are tools.
_ONLY_RESPONSES = re.compile(r"^gpt-5(\.[245])?-pro|^gpt-5\.6-sol|codex")
_ADVICE = {
    401: "refused the key. Check LAB_API_KEY.",
    403: "refused the key. Check that LAB_API_KEY may use this model.",
    404: "was not found. Check LAB_MODEL, and LAB_BASE_URL, which usually ends in /v1.",
    429: "is over its rate limit or quota. Wait, or unset LAB_MODEL to work offline.",
}


@dataclass(frozen=True)
class Model:
    respond: Callable[[Prompt], Reply]
    description: str
    timeout: float  # seconds for one turn


def chosen_model() -> Model:
    """The model that LAB_MODEL, LAB_BASE_URL and LAB_API_KEY name; without them, the lab's."""
    name, url, key = (
        os.environ.get(f"LAB_{setting}", "").strip() for setting in ("MODEL", "BASE_URL", "API_KEY")
    )
    if not name:
        return Model(offline.respond, "the lab's offline model", 30)
    if not (key.isascii() and key.isprintable()):
        raise LabError("LAB_API_KEY holds a character that no key has. Copy it again.")
    description = f"{name} at {_host(url)}"
    url = url.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    # A turn can take several replies: a tool call, the answer, a summary.
    return Model(_RealModel(name, description, url, key).respond, description, 3 * REPLY_SECONDS)


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and "@" not in parts.netloc and not parts.query
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc
    except ValueError:
        pass
    # The value is not repeated: a wrong one may hold the key.
    raise LabError(
        "LAB_MODEL is set, so LAB_BASE_URL must be its server's address, such as "
        "http://127.0.0.1:8000/v1, with no password or query. A key goes in LAB_API_KEY."
    )


@dataclass(frozen=True)
class _RealModel:
    name: str
    description: str
    url: str
    key: str = field(repr=False)

    def respond(self, prompt: Prompt) -> Reply:
        with_tools = bool(prompt.tools) and self.name.lower().startswith("gpt-6")
        must = with_tools or _ONLY_RESPONSES.search(self.name)
        if must or prompt.on_responses_api:
            try:
                return self._post("responses", _responses_request(self.name, prompt), _response)
            except ModelError as error:
                if must or error.status != 404:  # many local servers have only the chat route
                    raise
        return self._chat(_request(self.name, prompt))

    def _chat(self, request: Json) -> Reply:
        try:
            return self._post("chat/completions", request, _reply)
        except ModelError as error:
            # Servers disagree on the name of this limit, and those that want the new one say so.
            if "max_tokens" not in request or "max_completion_tokens" not in str(error):
                raise
        request["max_completion_tokens"] = request.pop("max_tokens")
        return self._post("chat/completions", request, _reply)

    def _post(self, route: str, request: Json, read: Callable[[Json], Reply]) -> Reply:
        import httpx  # the offline lab does not pay for it

        # httpx brings its own certificates, since python.org's build for macOS has none.
        certificates = httpx.create_ssl_context()
        certificates.load_default_certs()
        try:
            response = httpx.post(
                f"{self.url}/{route}",
                json=request,
                headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                timeout=httpx.Timeout(REPLY_SECONDS, connect=10),
                trust_env=False,  # no proxy and no .netrc
                verify=certificates,
            )
        except httpx.ReadTimeout:
            raise self._error(504, f"gave no reply within {REPLY_SECONDS} seconds.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            advice = "cannot be reached. Check LAB_BASE_URL, and that the server is running."
            raise self._error(502, advice, str(error)) from None
        status = response.status_code
        if status != 200:
            # A refusal can quote parts of the key, which no search for the whole key would find.
            said = "" if status in (401, 403) else response.text
            advice = _ADVICE.get(status, f"answered with HTTP status {status}.")
            raise self._error(status if status >= 400 else 502, advice, said)
        try:
            return read(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            advice = "did not answer with a chat completion. Check LAB_BASE_URL."
            raise self._error(502, advice, response.text) from None

    def _error(self, status: int, advice: str, detail: str = "") -> ModelError:
        detail = " ".join((detail.replace(self.key, "[key]") if self.key else detail).split())
        text = f"The model {self.description} {advice}"
        code = "context_length_exceeded" if "context_length_exceeded" in detail else None
        return ModelError(status, f"{text} Detail: {detail[:300]}" if detail else text, code)


def _request(model: str, prompt: Prompt) -> Json:
    messages = [
        chat_message(message.role, message.text, message.tool_calls)
        | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})
        for message in prompt.messages
    ]
    request: Json = {"model": model, "messages": messages, "stream": False}
    if prompt.tools:
        request["tools"] = [{"type": "function", "function": vars(tool)} for tool in prompt.tools]
    if prompt.tools and not prompt.parallel_calls:
        request["parallel_tool_calls"] = False
    if prompt.tools and prompt.tool_choice:
        request["tool_choice"] = prompt.tool_choice
    elif prompt.forced_tool:
        request["tool_choice"] = {"type": "function", "function": {"name": prompt.forced_tool.name}}
    if prompt.json_schema:
        schema = {"name": "reply", "schema": prompt.json_schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    if prompt.max_tokens:
        request["max_tokens"] = prompt.max_tokens
    return request


def _responses_request(model: str, prompt: Prompt) -> Json:
    """The whole history goes with each request, so the real provider need keep none."""
    items: list[Json] = []
    for message in prompt.messages:
        if message.role == "tool":
            result = {"call_id": message.tool_call_id, "output": message.text}
            items.append({"type": "function_call_output", **result})
        elif message.text or not message.tool_calls:
            items.append({"role": message.role, "content": message.text})
        items += [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in message.tool_calls
        ]
    request: Json = _request(model, prompt) | {"input": items, "store": False}
    del request["messages"]
    if prompt.tools:  # strict, the default here, would make every parameter required
        request["tools"] = [{"type": "function", "strict": False, **vars(t)} for t in prompt.tools]
    if isinstance(choice := request.get("tool_choice"), dict):
        request["tool_choice"] = {"type": "function", **choice["function"]}
    if form := request.pop("response_format", None):
        request["text"] = {
            "format": {"type": "json_schema", "strict": False, **form["json_schema"]}
        }
    if limit := request.pop("max_tokens", None):
        request["max_output_tokens"] = limit
    if prompt.drops_oldest:
        request["truncation"] = "auto"
    return request


def _response(whole: Json) -> Reply:
    said, reason = (
        read_items(whole["output"]),
        (whole.get("incomplete_details") or {}).get("reason"),
    )
    ending = next((ending for ending, cut in CUT_SHORT.items() if cut == reason), None)
    calls = tuple(call for message in said for call in message.tool_calls)
    return Reply("".join(message.text for message in said), calls, ending)


def _reply(whole: Json) -> Reply:
    choice = whole["choices"][0]
    message = choice["message"]
    text = text_of(message.get("content") or message.get("refusal"))
    return Reply(text, read_calls(message), choice.get("finish_reason"))
