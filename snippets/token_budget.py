"""Trim the prompt to a token budget. The record stays whole: never store what fit() returns.

    from token_budget import fit, mentions_order
    from langchain_core.messages import AIMessage, HumanMessage

    history = [HumanMessage("My order is 4417."), AIMessage("Noted.")]
    history += [HumanMessage("Any news?"), AIMessage("Not yet.")] * 50
    print(fit([*history, HumanMessage("Which order?")], 60, pinned=mentions_order))

Only whole turns are left out, so a tool call keeps its result. A huge paste or tool result loses
its middle. Only a question that cannot fit raises. Counts are estimates, unless you pass your
model's counter.

Needs: pip install langchain-core
"""

import logging
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

Message = TypeVar("Message", bound=BaseMessage)
Count = Callable[[list[Any]], int]
CUT = "\n[The middle of this message is left out.]\n"
LEFT_OUT = {"type": "text", "text": "[An attachment is left out.]"}
ATTACHMENTS = {"image", "image_url", "file", "document", "audio", "input_audio", "video", "media"}
ATTACHMENTS |= {"input_image", "input_file"}
ATTACHMENT_TOKENS = 1000  # a provider charges by pixels or pages, and not by bytes
THINKING = {"thinking", "redacted_thinking", "reasoning_content"}
NOT_COUNTED = THINKING | {"reasoning", "tool_use", "tool_call", "function_call"}


class OverBudget(ValueError):
    pass


def mentions_order(message: BaseMessage) -> bool:
    """An example of what to pin: the customer gave an order number."""
    return message.type == "human" and bool(
        re.search(r"(?i)(order|订单)\D{0,20}\d{3}", message.text)
    )


def fit(
    messages: Sequence[Message],
    budget: int,
    pinned: Callable[[BaseMessage], bool] = lambda message: False,
    count: Count | None = None,
) -> list[Message]:
    """The system messages, a summary and the current turn, then pinned turns, then the newest."""
    count, plain = count or count_tokens, without_thinking(messages)
    trimmed = _trim(plain, budget, pinned, count)
    if plain and plain[-1].type == "human" and (size := count(trimmed)) > budget:
        raise OverBudget(f"This turn alone takes {size} tokens; the budget is {budget}.")
    # Within its own turn, thinking goes back if all that stands before it is as the model saw it.
    prompt = list(trimmed)
    for at in range(last_question(messages) - len(messages) + 1, 0):
        has_thinking = plain[at] is not messages[at] and trimmed[at] == plain[at]
        if has_thinking and _trim(plain[:at], budget, pinned, count) == trimmed[:at]:
            prompt[at] = messages[at]
    return prompt


def count_tokens(messages: Iterable[BaseMessage]) -> int:
    """An estimate. LangChain's own goes by characters, and is far too low for Chinese."""
    total = 0
    for message in messages:
        parts = [message.content] if isinstance(message.content, str) else message.content
        calls = getattr(message, "tool_calls", None) or getattr(message, "tool_call_id", "")
        total += 7 + sum(map(tokens_of, [*parts, str(calls)]))  # 7 for the role and its marks
    return total


def tokens_of(part: Any) -> int:
    """Of a text or a content block. A token is four ASCII characters, or 0.8 Chinese ones."""
    if isinstance(part, str):
        further_bytes = len(part.encode(errors="replace")) - len(part)
        return (len(part) + 2 * further_bytes + 3) // 4
    if isinstance(part.get("text"), str):
        return tokens_of(part["text"])
    if _is_attachment(part):
        return ATTACHMENT_TOKENS
    return 0 if part.get("type") in NOT_COUNTED else tokens_of(str(part))


def last_question(messages: Sequence[BaseMessage]) -> int:
    """The place at which the current turn begins."""
    return max((at for at, message in enumerate(messages) if message.type == "human"), default=0)


def without_thinking(messages: Iterable[Message]) -> list[Message]:
    """Claude signs its thinking with the prompt before it, and refuses it once that has changed."""

    def plain(message: Message) -> Message:
        if message.type != "ai" or isinstance(message.content, str):
            return message
        # OpenAI's blocks are called "reasoning" too, and it wants them back.
        is_claude = re.match(
            "anthropic|bedrock", message.response_metadata.get("model_provider", "")
        )
        kinds = THINKING | {"reasoning"} if is_claude else THINKING
        kept = [b for b in message.content if isinstance(b, str) or b.get("type") not in kinds]
        return message if kept == message.content else message.model_copy(update={"content": kept})

    return list(map(plain, messages))


def shorten(turn: list[Message], room: int, count: Count = count_tokens) -> list[Message]:
    """A copy in which the longest parts have lost as little as lets it fit, if anything does."""

    def cut(part: Any, end: int, is_reply: bool) -> Any:
        if isinstance(part, str):
            return part[:end] + CUT + part[-end:] if len(part) > 2 * end + len(CUT) else part
        if isinstance(part, list):
            return [cut(block, end, is_reply) for block in part]
        if isinstance(part.get("text"), str):
            return {**part, "text": cut(part["text"], end, is_reply)}
        if is_reply or tokens_of(part) <= end:  # a reply's other blocks are its tool calls
            return part
        if _is_attachment(part):
            return LEFT_OUT
        return {"type": "text", "text": cut(str(part), end, is_reply)}

    def keeping(end: int) -> list[Message]:
        return [m.model_copy(update={"content": cut(m.content, end, m.type == "ai")}) for m in turn]

    if count(turn) <= room:
        return turn
    ends = range(20, 21 + 4 * count_tokens(turn))
    return keeping(ends[max(bisect(ends, room, key=lambda end: count(keeping(end))) - 1, 0)])


def _trim(
    messages: list[Message], budget: int, pinned: Callable[[BaseMessage], bool], count: Count
) -> list[Message]:
    if count(messages) <= budget:
        return messages
    opening: list[Message] = []
    turns: list[list[Message]] = []
    for message in messages:
        if message.type == "human" or (not turns and message.type != "system"):
            turns.append([])
        (turns[-1] if turns else opening).append(message)
    current, room = turns.pop() if turns else [], budget - count(opening)
    if current[1:]:  # a tool has run by now, so its result must not be an error
        current = shorten(current, room - min(budget // 4, sum(map(count, turns))), count)
    room -= count(current)

    huge = [n for n, turn in enumerate(turns) if count(turn) > max(budget // 2, 150)]
    pins = {n for n, turn in enumerate(turns) if any(map(pinned, turn))}
    summaries = {n for n, turn in enumerate(turns) if _is_summary(turn[0])}
    kept: dict[int, list[Message]] = {}
    for n in sorted(range(len(turns)), key=lambda n: (n in summaries, n in pins, n), reverse=True):
        turn = turns[n]
        if n in huge or n in summaries:
            share = budget // 4 + (count(turn[:1]) if n in summaries else 0)
            turn = shorten(turn, min(room, share) if n in huge else room, count)
        if (size := count(turn)) <= room:
            kept[n], room = turn, room - size
        elif n in pins | summaries:
            logging.getLogger(__name__).warning("Pinned turn %d is over the budget.", n + 1)
        elif n not in huge:
            break
    if cut := [n for n in huge if n in kept]:  # the newest of them gets the room that is left
        kept[cut[-1]] = shorten(turns[cut[-1]], room + count(kept[cut[-1]]), count)
    return opening + [message for n in sorted(kept) for message in kept[n]] + current


def _is_attachment(block: dict[str, Any]) -> bool:
    source = block.get("source")  # Anthropic's document may hold plain text, which is counted
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return block.get("type") in ATTACHMENTS and not is_text


def _is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"
