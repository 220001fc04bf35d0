"""Send a customer's yes or no to the run that waits for it, from any replica.

    from approvals import send
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import interrupt

    def refund(order_id: int) -> str:
        "Refund an order."
        return "It is refunded." if interrupt(f"Refund order {order_id}?") else "It is declined."

    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent("openai:gpt-5.4-mini", [refund], checkpointer=saver)
        print(send(agent, "ana", "Can you refund order 4417?"))
        print(send(agent, "ana", "Yes."))

Give interrupt() a question as a string. It returns True for a word of YES and False for one of NO.
Any other message cancels the approval and goes to the model. Questions that wait together are
shown together, and get one answer. Other kinds of pause are refused. A tool that dies after its
yes is not run again, and the model is told that it gave no result.

It takes no lock, so two yeses at once can run a tool twice, and it is not async. one_turn.py
cures both. Do nothing before interrupt() that must happen only once.

Needs: pip install langchain langchain-openai langgraph-checkpoint-sqlite
"""

from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command, StateSnapshot

YES, NO = {"yes", "y", "yes please"}, {"no", "n", "no thanks"}
ANSWERED = "answered_v1"  # the name of a note that is stored beside the paused checkpoint
NO_RESULT = (
    "This call gave no result: it was not approved, or it failed. "
    "Check whether it took effect before you repeat it."
)


def send(graph: Any, thread_id: str, text: str) -> str:
    """Take a turn. Returns the reply, or what the run asks if it has paused."""
    if not isinstance(thread_id, str) or not thread_id.strip():
        raise ValueError(f"A thread id must be a string that is not blank, not {thread_id!r}.")
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise ValueError("Pause with interrupt(): interrupt_before and _after ask no question.")
    thread = {"configurable": {"thread_id": thread_id}}
    state = graph.get_state(thread)
    waiting, answer = _questions(graph, state), text.lower().replace(",", "").strip(" \t\r\n.!")
    given: Any
    if waiting and answer in YES | NO:
        # LangGraph lists a question until its step ends, so a tool that died would seem to wait.
        for each in waiting:
            graph.checkpointer.put_writes(state.config, [(ANSWERED, each)], f"{ANSWERED}:{each}")
        given = Command(resume=dict.fromkeys(waiting, answer in YES))
    else:
        given = {"messages": [*_missing_results(graph, state), HumanMessage(text)]}
    graph.invoke(given, thread, durability="sync")
    state = graph.get_state(thread)
    return "\n".join(_questions(graph, state).values()) or state.values["messages"][-1].text


def _questions(graph: Any, state: StateSnapshot) -> dict[str, str]:
    """What waits for an answer, by id."""
    if not state.interrupts:
        return {}
    writes = graph.checkpointer.get_tuple(state.config).pending_writes
    answered = [value for _, name, value in writes if name == ANSWERED]
    questions = {pause.id: pause.value for pause in state.interrupts if pause.id not in answered}
    for question in questions.values():
        if not isinstance(question, str) or not question.strip():
            raise ValueError(f"Give interrupt() a yes-or-no question as text, not {question!r}.")
    return questions


def _missing_results(graph: Any, state: StateSnapshot) -> list[ToolMessage]:
    """A result for each call that the thread ends on. A new run would leave those calls open."""
    # `state` includes the output of a step that did not end. A new run starts without that.
    kept = graph.get_state(state.config).values.get("messages", [])
    newer = state.values.get("messages", [])[len(kept) :]
    done = {message.tool_call_id: message for message in newer if message.type == "tool"}
    return [
        done.get(call["id"]) or ToolMessage(NO_RESULT, tool_call_id=call["id"], status="error")
        for message in kept[-1:]
        for call in getattr(message, "tool_calls", [])
    ]
