"""A check for start-up: does the history reach the prompt? It calls no real model.

    def answer(model, history, text):
        memory = ConversationBufferMemory(chat_memory=history, memory_key="chat_history")
        return LLMChain(llm=model, prompt=PROMPT, memory=memory).invoke({"input": text})

    check_memory_reaches_prompt(answer)

It runs the chain, since comparing names is not enough: LLMChain drops an optional placeholder
even when the keys match.

Needs: pip install langchain-core
"""

from collections.abc import Callable
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.language_models import BaseChatModel, SimpleChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from draft_history import Draft

SAID, REPLIED, ASKED = "probe-earlier-question", "probe-earlier-reply", "probe-new-question"


class MemoryNotInPrompt(RuntimeError):
    pass


class Probe(SimpleChatModel):
    """A model that keeps the text of its prompts."""

    prompts: list[str] = []

    @property
    def _llm_type(self) -> str:
        return "probe"

    def _call(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> str:
        self.prompts.append("\n".join(message.text for message in messages))
        return "Noted."

    def bind_tools(self, *args: Any, **kwargs: Any) -> Any:
        return self


def check_memory_reaches_prompt(
    answer: Callable[[BaseChatModel, BaseChatMessageHistory, str], object],
) -> None:
    """`answer` builds your chain on the given model and history, and asks it the given text."""
    model = Probe(cache=False)
    answer(model, Draft([HumanMessage(SAID), AIMessage(REPLIED)]), ASKED)
    whole = [text for text in model.prompts if SAID in text and REPLIED in text and ASKED in text]
    if not model.prompts:
        raise MemoryNotInPrompt("The chain never called the model that it was given.")
    if not whole:
        raise MemoryNotInPrompt(
            "The history or the question is not in the prompt. The memory's key must be a "
            f"required variable of the prompt. The model was sent:\n{model.prompts[-1]}"
        )
    if any("Message(content=" in text for text in whole):
        raise MemoryNotInPrompt(
            "The prompt holds a Python repr of the messages. Give them a MessagesPlaceholder and "
            f"name it as the history's key, or use return_messages=False:\n{whole[-1]}"
        )
