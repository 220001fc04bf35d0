"""Is the history in a prompt well formed: each message once, in order, as a message?

History that is sent as messages is judged in every prompt. History that is pasted into a string
looks just like retrieved notes, so there a fault counts only if it follows the newest turns from
prompt to prompt. Notes do not: the small talk changes topic on every turn.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from labsupport.checks.player import Turn
from labsupport.checks.report import Check, failed, passed
from labsupport.checks.rig import Rig
from labsupport.checks.script import TAG, tags_in
from labsupport.model import Message

LENGTH = 31  # of the conversation, so that a retriever has more to choose from than it returns
Talk = list[Turn]  # a session, up to the turn whose prompt is judged

_REPR = re.compile(
    r"\b\w*Message(Chunk)?\((content|role)=|\bcontent=['\"].*?\badditional_kwargs=\{"
    r"|'(role|type)': '(user|human|assistant|ai)'|\('(user|human|assistant|ai)', ['\"]"
)


def duplication(rig: Rig, long_talk: Talk) -> Check:
    if talk := _ever(rig, _message_twice) or _always(long_talk, _pasted_twice):
        return failed(
            "duplication",
            f"In the prompt of turn {len(talk)}, a whole message stood more than once.",
            "A message is saved twice, is saved before the history is read and then sent as well, "
            "or a node returns the whole list to a reducer that appends.",
        )
    return passed("duplication", "No message stood twice in a prompt.")


def structure(rig: Rig, long_talk: Talk) -> Check:
    faults = [
        (
            _ever(rig, _has_repr),
            "held a Python repr of messages",
            "Message objects are formatted into a string, as with return_messages=True and a "
            "string prompt.",
            "structure",
        ),
        (
            _ever(rig, _has_orphan),
            "held a tool result without its call",
            "The history is cut between a tool call and its result.",
            "retention",
        ),
        (
            _ever(rig, _lacks_reply) or _always(long_talk, _lacks_pasted_reply),
            "held the previous question, but not the bot's reply to it",
            "Replies are never saved, as when a node returns them under a misspelt key.",
            "duplication",
        ),
        (
            _ever(rig, _has_wrong_role),
            "gave a message to the wrong speaker",
            "Roles are lost or swapped on the way through the store.",
            "structure",
        ),
        (
            _ever(rig, _out_of_order) or _always(long_talk, _pasted_out_of_order),
            "held messages out of order",
            "The store returns them newest first or unsorted, or the history follows the question.",
            "structure",
        ),
    ]
    for talk, fault, cause, lesson_of in faults:
        if talk:
            return failed("structure", f"The prompt of turn {len(talk)} {fault}.", cause, lesson_of)
    return passed("structure", "No repr, missing reply, wrong order or stray tool result was seen.")


def _ever(rig: Rig, is_faulty: Callable[[Talk], bool]) -> Talk | None:
    sessions: dict[str, Talk] = defaultdict(list)
    for turn in rig.player.turns:
        if turn.answer and turn.session not in rig.overlapped:
            sessions[turn.session].append(turn)
            if is_faulty(sessions[turn.session]):
                return sessions[turn.session]
    return None


def _always(talk: Talk, is_faulty: Callable[[Talk], bool]) -> Talk | None:
    talk = [turn for turn in talk[:LENGTH] if turn.answer]
    last_five = [talk[:end] for end in range(max(3, len(talk) - 4), len(talk) + 1)]
    faulty = list(filter(is_faulty, last_five))
    return faulty[-1] if len(faulty) >= 4 else None


def _messages(turn: Turn) -> tuple[Message, ...]:
    return turn.answer.prompt.messages if turn.answer else ()


def _sequence(talk: Talk) -> list[str]:
    """The tags of questions and replies, in the order in which they were said."""
    return [tag for turn in talk for tag in (turn.line.tag, turn.mark)][:-1]


def _texts(turn: Turn) -> list[str]:
    """The question and the reply. A reply may have been a summary, so only its start counts."""
    return [turn.line.text, turn.answer.reply.partition(",")[0].rstrip(".") if turn.answer else ""]


def _whole(talk: Talk) -> Iterator[tuple[str, Message]]:
    """The messages of the prompt that are one question or reply and nothing else, with its tag."""
    texts = dict(zip(_sequence(talk), (t for turn in talk for t in _texts(turn)), strict=False))
    for message in _messages(talk[-1]):
        tags = tags_in(message.text)
        if message.role in ("user", "assistant") and len(tags) == 1 and tags[0] in texts:
            before, found, _ = message.text.partition(texts[tags[0]])
            # A time stamp or a name may stand in front. A label or a bullet makes it a note.
            if found and not re.search(r"[^\W\d]{4,}|^\s*[-*•]", before):
                yield tags[0], message


def _labels(turn: Turn, text: str) -> list[tuple[str, str]]:
    """For each copy of `text` in the prompt: the role, and the label in front of it."""
    return [
        (message.role, re.sub(r"\d", "", re.split(r"\n|\\n|[{(]", before[-80:])[-1]))
        for message in _messages(turn)
        for before in message.text.split(text)[:-1]
    ]


def _message_twice(talk: Talk) -> bool:
    return any(count > 1 for count in Counter(tag for tag, _ in _whole(talk)).values())


def _pasted_twice(talk: Talk) -> bool:
    *_, previous, now = talk
    copies = [_labels(now, text) for text in _texts(previous)]
    # A structured reply has our text in each of its fields, so there only the question tells.
    asked = previous.answer and previous.answer.prompt
    telling = copies[:1] if asked and (asked.json_schema or asked.forced_tool) else copies
    if all(len(found) > 1 for found in copies) or any(len(c) > len(set(c)) for c in telling):
        return True
    # The new question, once as the end of the history and once more after it.
    ending = [previous.mark, now.line.tag, now.line.tag]
    return now.tags[-3:] == ending and _labels(now, now.line.text)[:1] == copies[0][-1:]


def _has_repr(talk: Talk) -> bool:
    lines = (line for message in _messages(talk[-1]) for line in message.text.splitlines())
    return any(_REPR.search(line) and TAG.search(line) for line in lines)


def _has_orphan(talk: Talk) -> bool:
    called: set[str | None] = set()
    for message in _messages(talk[-1]):
        called.update(call.id for call in message.tool_calls)
        if message.role == "tool" and message.tool_call_id not in called:
            return True
    return False


def _lacks_reply(talk: Talk) -> bool:
    # Only the previous turn counts: a bot may pin an old question without its reply.
    return len(talk) > 1 and talk[-2].line.tag in dict(_whole(talk)) and _lacks_pasted_reply(talk)


def _lacks_pasted_reply(talk: Talk) -> bool:
    *_, previous, now = talk
    return now.quotes(previous) and not any(call.mark in now.tags for call in previous.calls)


def _has_wrong_role(talk: Talk) -> bool:
    questions = {turn.line.tag for turn in talk}
    return any((tag in questions) != (message.role == "user") for tag, message in _whole(talk))


def _out_of_order(talk: Talk) -> bool:
    seen = [tag for tag, _ in _whole(talk)]
    return not _runs_through([tag for tag in _sequence(talk) if tag in seen], seen)


def _pasted_out_of_order(talk: Talk) -> bool:
    said, seen = _sequence(talk)[:-1], talk[-1].tags
    newest = said if all(map(talk[-1].quotes, talk)) else said[-4:]
    return not _runs_through([tag for tag in newest if tag in seen], seen)


def _runs_through(expected: list[str], seen: list[str]) -> bool:
    rest = iter(seen)
    return all(tag in rest for tag in expected)
