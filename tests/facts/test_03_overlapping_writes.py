"""What lesson 03 says of the libraries and shows in no cell."""

from contextlib import closing

import pytest
import redis
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_core.messages import AIMessage, HumanMessage
from sqlalchemy import event

from amnesia_check.stores import Stores


def test_the_sql_history_writes_a_turn_in_one_transaction(tmp_path):
    history = SQLChatMessageHistory("ana", connection=f"sqlite:///{tmp_path.as_posix()}/shop.db")
    commits = []
    event.listen(history.engine, "commit", commits.append)

    history.add_messages([HumanMessage("Order 4417."), AIMessage("Noted.")])

    assert len(commits) == 1
    assert len(history.messages) == 2


def test_a_turn_that_outlasts_its_lease_still_overwrites_the_next(tmp_path):
    with closing(Stores(tmp_path)) as stores, redis.Redis.from_url(stores.redis_url) as store:
        with pytest.raises(redis.exceptions.LockNotOwnedError), store.lock("lock", timeout=0.05):
            with store.lock("lock", blocking_timeout=60):
                store.set("history", "the next turn")
            store.set("history", "the late turn")

        assert store.get("history") == b"the late turn"
