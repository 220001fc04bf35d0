"""What OpenAI keeps for its Responses API: stored responses, and conversations."""

import json
import threading

from amnesia_check import limits
from amnesia_check.model.prompt import ModelError
from amnesia_check.model.refusals import refused
from amnesia_check.model.wire.common import Json, new_id
from amnesia_check.model.wire.openai_responses import items_of


def _conversation_of(body: Json) -> str | None:
    named = body.get("conversation")
    return named["id"] if isinstance(named, dict) else named


class KeptHistory:
    def __init__(self) -> None:
        self._histories: dict[str, list[Json]] = {}  # by the id of a response or a conversation
        self._objects: dict[str, Json] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def before(self, body: Json) -> tuple[list[Json], ModelError | None]:
        """The items that the model reads before those of this request, or why there are none."""
        response, conversation = body.get("previous_response_id"), _conversation_of(body)
        if response and conversation:
            raise ValueError("previous_response_id cannot be used together with a conversation")
        with self._lock:
            if not (name := response or conversation) or name in self._histories:
                return [*self._histories.get(name or "", ())], None
        what = f"{name}, which it never stored or has deleted"
        code = "previous_response_not_found" if response else None
        return [], refused("unknown_response", "OpenAI", what, code)

    def keep(self, body: Json, before: list[Json], response: Json) -> None:
        """Its `instructions` are not kept: they hold for one request."""
        new = [*items_of(body.get("input")), *response["output"]]
        with self._lock:
            if (conversation := _conversation_of(body)) and conversation in self._histories:
                self._histories[conversation] += self._stored(new)
            if body.get("store") is not False:
                self._add(response, [*before, *self._stored(new)])

    def manage(self, method: str, path: list[str], query: dict[str, str], body: Json) -> Json:
        """Answer a request below /conversations or /responses/ID, which needs no model."""
        with self._lock:
            if path == ["conversations"] and method == "POST":
                made = {"id": f"conv_{new_id()}", "object": "conversation", "created_at": 0}
                made["metadata"] = body.get("metadata") or {}
                return self._add(made, self._stored(items_of(body.get("items"))))
            name = path[1] if path[1:] else ""
            if name not in self._objects:
                what = f"The lab's model keeps nothing at /{'/'.join(path)}."
                raise ModelError(404, what, rule="unknown_response")
            return self._manage(method, name, path[2:], query, body)

    def _manage(
        self, method: str, name: str, rest: list[str], query: dict[str, str], body: Json
    ) -> Json:
        kept, items = self._objects[name], self._histories[name]
        match method, rest:
            case "GET", []:
                return kept
            case "POST", []:
                kept["metadata"] = body.get("metadata") or {}
                return kept
            case "DELETE", []:
                del self._objects[name], self._histories[name]
                return {"id": name, "object": f"{kept['object']}.deleted", "deleted": True}
            case "POST", ["items"]:
                items += (added := self._stored(items_of(body["items"])))
                return _page(added, len(added))
            case "GET", ["items"]:
                listed = items if query.get("order") == "asc" else items[::-1]
                ids = [item["id"] for item in listed]
                start = ids.index(query["after"]) + 1 if "after" in query else 0
                return _page(listed[start:], int(query.get("limit", 20)))
            case "DELETE", ["items", unwanted]:
                items[:] = [item for item in items if item["id"] != unwanted]
                return kept
        raise ModelError(404, f"The lab's model does not serve {method} of {'/'.join(rest)}.")

    def _add(self, kept: Json, items: list[Json]) -> Json:
        self._spend(len(json.dumps(kept)) + 8 * len(items))
        self._objects[kept["id"]], self._histories[kept["id"]] = kept, items
        return kept

    def _stored(self, items: list[Json]) -> list[Json]:
        self._spend(len(json.dumps(items)))
        return [*map(_as_listed, items)]

    def _spend(self, size: int) -> None:
        # Dropping the oldest would look like a bot that names a response which was never stored.
        if self._bytes + size > limits.RECORD_BYTES:
            most = limits.RECORD_BYTES // limits.MB
            raise ModelError(
                413, f"The lab's model keeps {most} MB of responses, and that is full."
            )
        self._bytes += size


def _as_listed(item: Json) -> Json:
    """With the id, the type and the parts that a request may leave out."""
    item = {"type": "message", "status": "completed"} | item
    if isinstance(item.get("content"), str):
        kind = "output_text" if item["role"] == "assistant" else "input_text"
        item["content"] = [{"type": kind, "text": item["content"]}]
    return item | {"id": item.get("id") or f"msg_{new_id()}"}


def _page(items: list[Json], most: int) -> Json:
    page = items[:most]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    ends = {"first_id": first, "last_id": last, "has_more": len(items) > most}
    return {"object": "list", "data": page, **ends}
