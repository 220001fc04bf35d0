"""The threads at DATABASE_URL, read and changed with no bot."""

import carried_threads
import one_turn
from session_ids import session_key


def stored(session_id):
    return one_turn.read(carried_threads.graph(), session_key(session_id)).state.get("messages", [])


def forget(session_id):
    one_turn.wrap(carried_threads.graph()).checkpointer.delete_thread(session_key(session_id))
