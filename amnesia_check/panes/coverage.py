"""What a summary covers: the text that its summariser was shown, and the summaries in that text."""

from collections.abc import Sequence
from html import unescape

from amnesia_check.engine.transcript import ModelCall


def take_summaries(text: str, calls: Sequence[ModelCall]) -> tuple[list[ModelCall], str]:
    """The calls whose replies stand in `text`, and the text without those replies."""
    found = []
    for call in reversed(calls):  # a summary may repeat an older one, and is not that one
        if call.key in text:
            found.append(call)
            text = text.replace(call.key, " ")
    return found, text


def shown_to(call: ModelCall) -> str:
    """SummarizationMiddleware sends the history as XML, in which "&" is "&amp;"."""
    text = call.prompt.text
    return unescape(text) if "</message>" in text else text


def read_for(summaries: Sequence[ModelCall], calls: Sequence[ModelCall]) -> str:
    """All that was read to write these summaries, and the summaries that they were made from."""
    chain, texts = set(summaries), []
    for at in reversed(range(len(calls))):
        if calls[at] in chain:
            earlier, text = take_summaries(shown_to(calls[at]), calls[:at])
            chain.update(earlier)
            texts.append(text)
    return "\n".join(texts)
