"""Each lesson that a failure can name, in a few words, for a reader who does not have the lab."""

LESSONS = {
    "01_new_memory_every_request": (
        "A new memory for every request",
        "A memory that is built in the handler is empty on every turn. Keep one history for each "
        "session id, outside the request.",
    ),
    "02_lost_on_restart": (
        "Lost on restart",
        "A history in the process dies with it, and no other replica sees it. Read a shared store "
        "on every turn, and let a failed save raise.",
    ),
    "03_two_messages_at_once": (
        "Two messages at once",
        "Two turns that overlap read the same history, and one saves over the other. Hold a lock "
        "that all replicas share from the read to the save.",
    ),
    "04_evicted_by_token_limit": (
        "Evicted by the token limit",
        "A window or a token limit drops the oldest turns, which often hold the facts. Trim the "
        "prompt by whole turns, keep the record, and pin or summarise what must last.",
    ),
    "05_mismatched_memory_key": (
        "Mismatched memory key",
        "A stored history helps only if it reaches the prompt. Pass it as messages, through a "
        "required placeholder of the same name.",
    ),
    "06_langgraph_without_checkpointer": (
        "LangGraph without a checkpointer",
        "A graph remembers only with a checkpointer, one `thread_id` for the session, and a "
        "reducer that adds each message once.",
    ),
    "07_whose_memory_is_it": (
        "Whose memory is it?",
        "Two customers share a history when their ids become one key. Make the key from the "
        "whole user id and session id, with nothing lost.",
    ),
    "08_tracing_a_forgetful_bot": (
        "Tracing a forgetful bot",
        "Count what each turn loads, sends and saves. The first count that is wrong shows where "
        "to look.",
    ),
    "13_a_tool_call_with_no_result": (
        "A tool call with no result",
        "Providers refuse a prompt in which a call and its result are parted. Give each open call "
        "a stand-in result, save whole turns, and trim by whole turns.",
    ),
    "14_paused_or_stopped": (
        "Paused or stopped",
        "A run that waits on `interrupt()` needs `Command(resume=...)`, and not a new message. A "
        "stream that is closed never reaches its last line, so save the question first.",
    ),
    "15_what_the_summary_dropped": (
        "What the summary dropped",
        "A history that is never shortened ends in a refusal of every turn. A summary cures that "
        "only if the summariser reads all that is removed, with the summary before it.",
    ),
    "16_lost_in_the_handoff": (
        "Lost in the handoff",
        "A specialist starts with what it is passed, even on its supervisor's thread. Pass it the "
        "history, with each call paired and within a budget.",
    ),
    "18_the_refund_paid_twice": (
        "The refund paid twice",
        "A checkpoint records a tool's step only once it has ended, so a second answer or a retry "
        "runs it again. Note each call before it runs, and send a key that is made from the order.",
    ),
}


def lesson_name(number: str) -> str:
    return next(name for name in LESSONS if name.startswith(number))
