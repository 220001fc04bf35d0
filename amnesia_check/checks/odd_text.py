"""The scenario with characters that stores and templates get wrong."""

from amnesia_check.checks.scenario import Scenario
from amnesia_check.engine.steps import Ask, Step, Tell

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
EVERY_KIND = " ".join(sample for sample, _ in _KINDS.values())


def _steps(in_question: str, in_reply: str) -> list[Step]:
    return [Tell(ending=in_question, reply_ending=in_reply), Ask(), Ask(reworded=True)]


ODD_TEXT = Scenario(
    _steps(EVERY_KIND, EVERY_KIND),
    f"Turn 1 had {', '.join(_KINDS)} in a question and a reply.",
    "text is escaped or parsed on its way through the store",
    narrower=[
        Scenario(_steps(*texts), f"Turn 1 had {kind} in {part}.", guess)
        for kind, (sample, guess) in _KINDS.items()
        for part, texts in (("a question", (sample, "")), ("a reply", ("", sample)))
    ],
)
