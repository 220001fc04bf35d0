"""Log the reads and writes of any chat history, on the methods that LangChain really calls.

    from logged_history import LoggedHistory
    from langchain_core.chat_history import InMemoryChatMessageHistory
    import logging

    logging.basicConfig(level=logging.INFO)
    history = LoggedHistory(InMemoryChatMessageHistory(), "ana")  # Wrap your own history here.
    history.add_user_message("My order number is 4417.")

It logs counts, never text, to the logger "logged_history": at INFO, and at ERROR for a failure.
It also logs session ids. It raises a failed write again, and RunnableWithMessageHistory still
swallows that.

Needs: pip install langchain-core
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

log = logging.getLogger("logged_history")


class LoggedHistory(BaseChatMessageHistory):
    """add_message, add_user_message and add_ai_message all arrive at add_messages."""

    def __init__(self, history: BaseChatMessageHistory, session_id: str) -> None:
        self.history = history
        self.name = f"{type(history).__name__} {session_id!r}"

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        with self._failure_logged("read"):
            messages = self.history.messages
        log.info("%s: read %d", self.name, len(messages))
        return messages

    async def aget_messages(self) -> list[BaseMessage]:
        with self._failure_logged("read"):
            messages = await self.history.aget_messages()
        log.info("%s: read %d", self.name, len(messages))
        return messages

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        with self._failure_logged("write"):
            self.history.add_messages(messages)
        log.info("%s: wrote %d", self.name, len(messages))

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        with self._failure_logged("write"):
            await self.history.aadd_messages(messages)
        log.info("%s: wrote %d", self.name, len(messages))

    def clear(self) -> None:
        with self._failure_logged("clear"):
            self.history.clear()
        log.info("%s: cleared", self.name)

    async def aclear(self) -> None:
        with self._failure_logged("clear"):
            await self.history.aclear()
        log.info("%s: cleared", self.name)

    @contextmanager
    def _failure_logged(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Only its class: a database's error message can quote what was being written.
            log.error("%s: %s failed with %s", self.name, action, type(error).__name__)
            raise
