"""What lesson 02 says of the libraries and shows in no cell."""

import asyncio

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables.history import RunnableWithMessageHistory


class Unwritable(InMemoryChatMessageHistory):
    def add_message(self, message):
        raise ConnectionError("the store is read-only")


def test_ainvoke_swallows_a_failed_save_and_logs_the_name_to_alert_on(caplog):
    history = Unwritable()
    chain = RunnableWithMessageHistory(FakeListChatModel(responses=["Noted."]), lambda _: history)

    reply = asyncio.run(chain.ainvoke("Order 4417.", {"configurable": {"session_id": "ana"}}))

    assert reply.text == "Noted."
    assert history.messages == []
    assert "RootListenersTracer" in caplog.text
    assert "the store is read-only" in caplog.text
