import asyncio
import logging

import pytest
from langchain_classic.memory import ConversationBufferMemory
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.history import RunnableWithMessageHistory
from sqlalchemy import create_engine, text
from sqlalchemy.exc import OperationalError

from logged_history import LoggedHistory

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "logged_history")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "logged_history"]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_turn_of_a_runnable_is_one_read_and_one_write(logged, tmp_path, is_async):
    url = f"sqlite{'+aiosqlite' if is_async else ''}:///{tmp_path / 'chat.db'}"
    backend = SQLChatMessageHistory("ana", connection=url, async_mode=is_async)
    history = LoggedHistory(backend, "ana")
    chain = RunnableWithMessageHistory(
        RunnableLambda(lambda values: AIMessage(f"I see {len(values['history'])}.")),
        lambda session_id: history,
        input_messages_key="input",
        history_messages_key="history",
    )
    request = {"input": "My order number is 4417."}, {"configurable": {"session_id": "ana"}}

    async def converse():
        replies = [await chain.ainvoke(*request) for _ in range(2)]
        await history.aclear()
        left = await backend.aget_messages()
        await backend.async_engine.dispose()
        return replies, left

    if is_async:
        replies, left = asyncio.run(converse())
    else:
        replies = [chain.invoke(*request) for _ in range(2)]
        history.clear()
        left = backend.messages
    assert (replies[1].text, left) == ("I see 2.", [])
    events = ["read 0", "wrote 2", "read 2", "wrote 2", "cleared"]
    assert logged() == [f"SQLChatMessageHistory 'ana': {event}" for event in events]


def test_legacy_memory_and_the_single_message_methods_are_logged(logged):
    backend = InMemoryChatMessageHistory()
    history = LoggedHistory(backend, "ana")
    ConversationBufferMemory(chat_memory=history).save_context({"input": "Hi"}, {"output": "Hello"})
    history.add_user_message("Thanks")
    history.add_ai_message("Bye")
    assert [line[-7:] for line in logged()] == ["wrote 2", "wrote 1", "wrote 1"]
    assert len(backend.messages) == 4


def test_a_failed_write_is_raised_and_logged_without_the_text(logged, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'chat.db'}")
    history = LoggedHistory(SQLChatMessageHistory("ana", connection=engine), "ana")
    with engine.begin() as connection:
        connection.execute(text("DROP TABLE message_store"))
    with pytest.raises(OperationalError, match="4417"):
        history.add_user_message("My order number is 4417.")
    assert logged() == ["SQLChatMessageHistory 'ana': write failed with OperationalError"]
