"""A check for start-up: does the history reach the prompt? It calls no real model.

    from memory_check import check_memory_reaches_prompt
    from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder

    prompt = ChatPromptTemplate([MessagesPlaceholder("history"), ("human", "{input}")])

    def answer(model, history, text):  # Build your own chain here, as your handler does.
        return (prompt | model).invoke({"history": history.messages, "input": text})

    check_memory_reaches_prompt(answer)  # It raises MemoryNotInPrompt, or returns nothing.

Give a legacy memory the history as `chat_memory=history`. The check runs the chain, since comparing
names is not enough: LLMChain drops an optional placeholder even when the keys match.

It does not check that a turn is saved, that sessions are kept apart, or that a long history fits.

Needs: pip install langchain-core
"""

from collections.abc import Callable
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.language_models import BaseChatModel, SimpleChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

SAID, REPLIED, ASKED = "probe-earlier-question", "probe-earlier-reply", "probe-new-question"


class MemoryNotInPrompt(RuntimeError):
    pass


class Planted(BaseChatMessageHistory):
    def __init__(self) -> None:
        self.messages = [HumanMessage(SAID), AIMessage(REPLIED)]

    def add_message(self, message: BaseMessage) -> None:
        self.messages = [*self.messages, message]

    def clear(self) -> None:
        self.messages = []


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
    answer(model, Planted(), ASKED)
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
