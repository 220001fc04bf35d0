"""Do odd characters, in a question and in a reply, reach later prompts whole?"""

import html
import json
from contextlib import suppress

from labsupport.bots import BotRaised
from labsupport.checks.report import Verdict, failed, likely, passed
from labsupport.checks.script import TaggedTurn, reply_marked
from labsupport.checks.trial import Trial

_ENCODING = "the store, or a step on the way, keeps only ASCII or a narrower character set"
# For each kind: a sample, and the likely cause if it does harm.
_KINDS = {
    "braces": (
        "{size} {{x}} {a: 1} }",
        "stored text is parsed as a prompt template. Pass history as message objects, through a "
        "placeholder",
    ),
    "percent signs": ("50% off %s %% %20", "stored text is used as a format string, or decoded"),
    "quotes": ("it's \"new\" 'n", "text is pasted into SQL or JSON, or escaped and not unescaped"),
    "backslashes": (r"C:\new\1\\x", "text is escaped twice, or is the replacement of a pattern"),
    "line breaks": ("one\ntwo\n\nthree", "the store keeps a message on a line, or splits on them"),
    "Chinese": ("订单丢了", _ENCODING),
    "emoji": ("ok 📦👍🏽", _ENCODING),
}
_QUESTION, _REPLY = "a question", "a reply"


def check(trial: Trial) -> Verdict:
    everything = " ".join(sample for sample, _ in _KINDS.values())
    # Plain text of the same length shows what the bot keeps word for word at all.
    plain = ("and so on " * 20)[: len(everything.encode())].strip()
    calm = _talk(trial, plain, plain)
    if error := next(filter(None, (turn.error for turn in calm)), None):
        raise BotRaised(error)
    kept = [part for part in (_QUESTION, _REPLY) if _is_whole(calm, part, plain)]
    if not (harm := _harm(_talk(trial, everything, everything), kept, everything, trial)):
        untried = [part for part in (_QUESTION, _REPLY) if part not in kept]
        if not untried:
            return passed("Odd characters in a question and a reply reached the next prompt whole.")
        return passed(
            "Turns with odd characters worked, and their fact was kept. The bot does not send "
            f"{' or '.join(untried)} again word for word, so that was not compared."
        )
    for kind, (sample, cause) in _KINDS.items():
        for part, texts in ((_QUESTION, (sample, "")), (_REPLY, ("", sample))):
            if found := _harm(_talk(trial, *texts), [part] * (part in kept), sample, trial):
                return failed(f"Turn 1 had {kind} in {part}. {found}", likely(cause))
    evidence = f"Turn 1 had {', '.join(_KINDS)} in a question and a reply. {harm}"
    return failed(evidence, likely("text is escaped or parsed on its way through the store"))


def _talk(trial: Trial, in_question: str, in_reply: str) -> list[TaggedTurn]:
    told = trial.script.fact()
    told.text, told.reply_ending = f"{told.text} {in_question}".strip(), in_reply
    talk = [told, trial.script.question(told), trial.script.other_question(told)]
    with suppress(BotRaised):
        for turn in talk:
            trial.say(turn)
    return talk


def _harm(talk: list[TaggedTurn], parts: list[str], odd: str, trial: Trial) -> str | None:
    for number, turn in enumerate(talk, 1):
        if turn.error:
            return f"Turn {number} raised {trial.steady(turn.error)}"
        if not turn.answer:
            return f"Turn {number} never called the model."
    if not talk[1].holds(talk[0]):
        return "The next prompt lacked that turn."
    for part in parts:
        if not _is_whole(talk, part, odd):
            return "The next prompt held that text changed, or not at all."
        # Text that is escaped once more at each save is whole after the first.
        if not _is_whole([talk[0], talk[2]], part, odd) and _lead(talk[0], part) in _sent(talk[2]):
            return "The prompt of turn 3 held that text changed."
    return None


def _lead(told: TaggedTurn, part: str) -> str:
    return told.text.partition(".")[0] + "." if part == _QUESTION else f"{reply_marked(told.mark)}."


def _sent(turn: TaggedTurn) -> str:
    return turn.prompt.text if turn.prompt else ""


def _is_whole(talk: list[TaggedTurn], part: str, odd: str) -> bool:
    """In the second turn's prompt, or else in that of a summariser which read it first."""
    told, asked, *_ = talk
    lead = _lead(told, part)
    whole = f"{lead} {odd}"
    if lead in _sent(asked):
        # Escapes do no harm in a history that is pasted as JSON. They do in a message that is
        # nothing but the escaped text.
        pasted = json.dumps(whole, ensure_ascii=False)
        return any(whole in m.text or pasted in m.text != pasted for m in asked.messages)
    aside = [
        c for turn in (told, asked) for c in turn.calls if c is not turn.answer and c.is_summary
    ]
    return any(
        whole in text for c in aside for text in (c.prompt.text, html.unescape(c.prompt.text))
    )
