"""OpenAI's chat completions, and the older completions of a plain text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from amnesia_check import tokens
from amnesia_check.model import embeddings
from amnesia_check.model.prompt import Message, Prompt, Tool, ToolCall
from amnesia_check.model.reasoning import reasoning_tokens
from amnesia_check.model.refusals import unpaired_refusal
from amnesia_check.model.wire import common
from amnesia_check.model.wire.common import EVENTS_THEN_DONE, Exchange, Json, Route

MOST_CHOICES = 128  # as at OpenAI


def read_calls(message: Json) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    )


def read_message(item: Json) -> Message:
    role = "system" if item["role"] == "developer" else item["role"]
    text = common.text_of(item.get("content"))
    return Message(role, text, read_calls(item), item.get("tool_call_id"))


def read_tools(body: Json) -> list[Tool]:
    offered = (tool.get("function", tool) for tool in body.get("tools") or ())
    return [
        Tool(tool["name"], tool.get("description") or "", tool.get("parameters") or {})
        for tool in offered
        if "name" in tool
    ]


def read_prompt(body: Json, messages: list[Message]) -> Prompt:
    if body.get("n") not in (None, *range(1, MOST_CHOICES + 1)):
        raise ValueError(f"n must be from 1 to {MOST_CHOICES}")
    form: Json = body.get("response_format") or (body.get("text") or {}).get("format") or {}
    schema = None
    if form.get("type", "text") != "text":
        schema = form.get("json_schema", form).get("schema", {"type": "object"})
    limit = body.get("max_completion_tokens") or body.get("max_output_tokens")
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    prompt = Prompt(
        tuple(messages),
        json_schema=schema,
        max_tokens=limit or body.get("max_tokens"),
        parallel_calls=body.get("parallel_tool_calls") is not False,
        takes_raw_arguments=True,
        reasoning_tokens=reasoning_tokens(body["model"], effort),
    )
    choice, name = body.get("tool_choice"), None
    if isinstance(choice, dict):
        name, choice = choice.get("function", choice).get("name"), None
    # Mistral says "any".
    return common.with_tools(
        prompt, read_tools(body), "required" if choice == "any" else choice, name
    )


def _read_texts(body: Json) -> list[Prompt]:
    texts = embeddings.texts_in(body["prompt"])
    if not texts:
        raise ValueError("the list of prompts is empty")
    return [read_prompt(body, [Message("user", text)]) for text in texts]


def chat_message(role: str, text: str, calls: tuple[ToolCall, ...]) -> Json:
    message: Json = {"role": role, "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in calls
        ]
    return message


def _write(kind: str, body: Json, *exchanges: Exchange) -> Json:
    """Each of a prompt's `n` choices is the same reply."""
    choices: list[Json] = []
    read = written = 0
    for prompt, reply in exchanges:
        said: Json = {"message": chat_message("assistant", reply.text, reply.tool_calls)}
        said = {"text": reply.text} if kind == "text_completion" else said
        read += prompt.tokens
        for _ in range(int(body.get("n") or 1)):
            written += tokens.count(reply.text)
            ending = {"finish_reason": reply.ending, "logprobs": None}
            choices.append({"index": len(choices)} | said | ending)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": common.new_id(), "object": kind, "created": 0, "model": body["model"]}
    return head | {"choices": choices, "usage": usage}


def _chunk(whole: Json, index: int, finish_reason: str | None = None, **part: object) -> Json:
    kind = whole["object"].replace("chat.completion", "chat.completion.chunk")
    choice = {"index": index, "finish_reason": finish_reason, "logprobs": None, **part}
    return whole | {"object": kind, "choices": [choice], "usage": None}


def _chat_chunks(whole: Json, choice: Json) -> Iterator[Json]:
    chunk, message = partial(_chunk, whole, choice["index"]), choice["message"]
    yield chunk(delta={"role": "assistant", "content": ""})
    yield from common.word_by_word(message["content"], lambda word: chunk(delta={"content": word}))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield chunk(delta={"tool_calls": [call | {"index": index}]})
    yield chunk(choice["finish_reason"], delta={})


def _text_chunks(whole: Json, choice: Json) -> Iterator[Json]:
    chunk = partial(_chunk, whole, choice["index"])
    yield from common.word_by_word(choice["text"], lambda word: chunk(text=word))
    yield chunk(choice["finish_reason"], text="")


def _stream(body: Json, whole: Json) -> Iterator[Json]:
    for choice in whole["choices"]:
        yield from (_text_chunks if "text" in choice else _chat_chunks)(whole, choice)
    if (body.get("stream_options") or {}).get("include_usage"):
        yield _chunk(whole, 0) | {"choices": [], "usage": whole["usage"]}


CHAT = Route(
    lambda body: read_prompt(body, [*map(read_message, body["messages"])]),
    partial(_write, "chat.completion"),
    _stream,
    EVENTS_THEN_DONE,
    refusal=lambda _body, prompt: unpaired_refusal(prompt, "OpenAI"),
)
TEXT = replace(CHAT, read=_read_texts, write=partial(_write, "text_completion"))
