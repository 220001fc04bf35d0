"""Where in the bot's own files a fault is likely to be mended, and how, in the API that it uses."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_IN_MEMORY = "InMemorySaver|MemorySaver"
_SAVER, _HISTORY = r"\w+Saver", r"\w*ChatMessageHistory|Conversation\w*Memory"
_AGENT = "create_agent|create_react_agent|create_deep_agent"
_WRAP = "graph = one_turn.wrap(graph)  # from: labsupport copy one_turn FOLDER"
_MEMORY = "middleware=[*memory(model)]  # from: labsupport copy agent_memory FOLDER"
_PAIRED = 'model.invoke(paired(state["messages"]))  # from: labsupport copy tool_pairs FOLDER'
_TOO_LONG = r"overflow:|:\w*context"

# The first row counts whose pattern fits "check:fault", and whose call the bot's files make. A
# call is its name and its keywords, as in "compile(cache,checkpointer,)".
_ROWS = [
    ("ran_without_yes", "interrupt|Command", (
        "Resume with True only for a plain yes:\n"
        'Command(resume=text.strip().lower() == "yes")'
    )),
    ("ran_twice_after_two_calls", "ToolNode", (
        "Give each call a task of its own, which a pause does not repeat:\n"
        'return [Send("tools", [call]) for call in state["messages"][-1].tool_calls] or END'
    )),
    ("ran_twice_after_tool_error", "ToolRetryMiddleware|RetryPolicy", (
        "Retry only the tools that can safely run twice, or give the service an idempotency key."
    )),
    ("ran_twice|answered_twice", _SAVER, (
        f"Record each call before it runs, and give each question its request's id:\n{_WRAP}"
    )),
    ("dropped_unread", "SummarizationMiddleware", (
        "It gives the summariser only the last 4,000 tokens, unless you say:\n"
        "SummarizationMiddleware(model, ..., trim_tokens_to_summarize=None)"
    )),
    ("summary_lost_in_restart", r"ConversationSummary\w*Memory", (
        "This class keeps its summary in the object. Store the summary beside the messages."
    )),
    ("leak_in_reply|stale_reply", "CachePolicy", (
        "Make the key from the whole prompt:\n"
        'CachePolicy(key_func=lambda state: repr([m.content for m in state["messages"]]))'
    )),
    ("other_call_in_reply", r"a?stream\(.*stream_mode,.*|astream_events", (
        'Pass on only the answering node\'s pieces:\nif metadata["langgraph_node"] == "model":'
    )),
    ("not_forgotten", "a?delete_thread", (
        "Delete the thread outside its run, under the turn's lock, and delete each other copy."
    )),
    ("thinking_changed", r"\w+\(.*thinking,.*", (
        "Store each reply as it came, or send earlier turns without their thinking blocks."
    )),
    (_TOO_LONG, r"\w+\(.*use_previous_response_id,.*", (
        "The provider keeps all that you cut. Leave out use_previous_response_id=True."
    )),
    ("question_not_sent", "trim_messages", (
        "trim_messages drops a message that is over max_tokens. Refuse it before it is stored:\n"
        "if count_tokens_approximately([text]) > LIMIT: return \"That is too long.\""
    )),
    ("result_exceeds_context", _AGENT, f"Cut the result in the tool, or in the prompt:\n{_MEMORY}"),
    ("stuck_after_blocked", "PIIMiddleware", (
        f"The message is saved before the guard sees it. The next turn must drop it:\n{_WRAP}"
    )),
    ("stuck_after_(paste|empty)", _SAVER, (
        f"Refuse such a message before it is saved, or have the next turn drop it:\n{_WRAP}"
    )),
    ("doubled_message_after_(model_error|outage)", _SAVER, (
        "Go on with the run that failed, in place of sending the question again:\n"
        "graph.invoke(None, config)"
    )),
    ("foreign_words", "ModelRetryMiddleware", (
        'Let the error out:\nModelRetryMiddleware(on_failure="error")'
    )),
    ("unanswered_pause", "interrupt|HumanInTheLoopMiddleware", (
        f"Resume with a Command, and close the call for any other text:\n{_WRAP}"
    )),
    ("unanswered_tool_call|parted_tool_pair", _AGENT, f"Pair calls and results:\n{_MEMORY}"),
    ("unanswered_tool_call|parted_tool_pair", "ToolNode|bind_tools", (
        f"Give each open call a stand-in result in the prompt:\n{_PAIRED}"
    )),
    ("specialist_not_told", _AGENT, (
        "Pass the specialist the history:\n"
        "specialist_tool(specialist, name, description)  # from: labsupport copy handoff FOLDER"
    )),
    (f"{_TOO_LONG}|retention:", f"SummarizationMiddleware|{_AGENT}", (
        f"Keep the prompt within a budget of tokens, with a summary of the rest:\n{_MEMORY}"
    )),
    ("retention:lost_turn", r"trim_messages|Conversation(BufferWindow|TokenBuffer)Memory", (
        "Summarise or pin what this drops, or accept the window with --turns."
    )),
    ("(restart|replicas):", _IN_MEMORY, (
        "Use a saver that outlives the process:\n"
        'SqliteSaver(sqlite3.connect("memory.db", check_same_thread=False))  # or PostgresSaver'
    )),
    ("(restart|replicas):", r"(InMemory)?ChatMessageHistory|Conversation\w*Memory", (
        "Read a shared store on every turn:\n"
        'SQLChatMessageHistory(session_id, connection=os.environ["DATABASE_URL"])'
    )),
    ("concurrency:|stop:|stuck_after", _SAVER, f"Take one whole turn at a time:\n{_WRAP}"),
    ("concurrency:", _HISTORY, (
        "Hold a lock that all processes share, from the read to the save:\n"
        'with FileLock(sha256(session_id.encode()).hexdigest() + ".lock"):'
    )),
    ("recall:lost_turn", rf"(?!.*checkpointer,)(compile|{_AGENT})", (
        "Give the graph a checkpointer, and each call the session as its thread_id:\n"
        'checkpointer=SqliteSaver(sqlite3.connect("memory.db", check_same_thread=False))'
    )),
    ("repr_of_messages", "from_template|PromptTemplate", (
        "Pass the history as messages:\n"
        'ChatPromptTemplate([MessagesPlaceholder("history"), ("human", "{input}")])'
    )),
    (":leak$", f"{_HISTORY}|{_SAVER}", (
        "Keep one history for each pair of ids, with nothing lost in its key:\n"
        "key = json.dumps([user_id, session_id])"
    )),
    ("^(?!.*:crash)", f"{_HISTORY}|{_SAVER}", ""),
]  # fmt: skip


class Pointers:
    def __init__(self, files: Sequence[Path]) -> None:
        """The files that the bot has imported, its main one first."""
        self._calls = [call for file in files for call in _calls_in(file, files[0].parent)]

    def for_fault(self, check: str, fault: str) -> tuple[str, str]:
        """FILE:LINE and the fix. Both are empty if the bot's code shows nothing to point at."""
        for symptom, wanted, fix in _ROWS:
            if re.search(symptom, f"{check}:{fault}"):
                for call, where in self._calls:
                    if re.fullmatch(rf"({wanted})(\(.*)?", call):
                        return where, fix
        return "", ""


def _calls_in(file: Path, home: Path) -> Iterator[tuple[str, str]]:
    name = file.relative_to(home).as_posix() if file.is_relative_to(home) else file.name
    with suppress(OSError, SyntaxError, ValueError):  # a newer Python may have run it
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
        real = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
        for call in sorted((n for n in nodes if isinstance(n, ast.Call)), key=lambda n: n.lineno):
            *owner, called = ast.unparse(call.func).split(".")[-2:]
            if owner == ["re"]:
                continue
            called = owner[0] if owner and called == "from_conn_string" else called
            keywords = "".join(f"{each.arg}," for each in call.keywords)
            keywords += "checkpointer," * (called == "compile" and bool(call.args))
            yield f"{real.get(called, called)}({keywords})", f"{name}:{call.func.end_lineno}"
