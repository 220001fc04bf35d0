"""Send a customer's yes or no to the run that waits for it, from any replica.

    from approvals import send
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import interrupt

    def refund(order_id: int) -> str:
        "Refund an order."
        if not interrupt(f"Refund order {order_id}?"):
            return "It is declined."
        print(f"Paid back order {order_id}.")
        return "It is refunded."

    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent("openai:gpt-5.4-mini", [refund], checkpointer=saver)
        print(send(agent, "ana", "Can you refund order 4417?"))
        print(send(agent, "ana", "Yes."))

interrupt() returns True for a plain yes and False for a plain no, and HumanInTheLoopMiddleware
gets its decisions. Any other message cancels the approval and goes to the model. Questions that
wait together are shown together, and get one answer.

one_turn.py does the work, so two yeses at once pay once, and a tool that dies after its yes is
not run again. What a tool does before interrupt() is done again when the answer comes.

It is sync, and knows only the words in answers.py. For async code or a static breakpoint, take
one_turn.wrap().

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite
"""

from typing import Any

import one_turn
from answers import as_text


def send(graph: Any, thread_id: str, text: str) -> str:
    """Take a turn. Returns the reply, or what the run asks if it has paused."""
    if not isinstance(thread_id, str) or not thread_id.strip():
        raise ValueError(f"A thread id must be a string that is not blank, not {thread_id!r}.")
    reply = one_turn.invoke(graph, thread_id, text, keep_checkpoints=True)
    return "\n".join(sorted(map(as_text, reply.approvals.values()))) or reply.text
