"""What a learner tries first in lessons 13, 14 and 18, in the form of half_fixes.py."""

IMPORTS = {"import sqlite3\n": "import sqlite3\nfrom langchain_core.messages import ToolMessage\n"}
ANSWER = '    return {"messages": [model.invoke(state["messages"])]}'
INVOKE = '    return graph.invoke({"messages": [("user", text)]}, thread)'
CATCH = {"ToolNode([track_parcel])": "ToolNode([track_parcel], handle_tool_errors=True)"}
WAITS = "    if waiting.get(session_id):\n"
DECIDE, RUN = 'text == "yes"', "    result = agent"
PAUSED = "agent.get_state(thread).interrupts"
CALLS = 'agent.get_state(thread).values["messages"][-1].tool_calls'
CLOSE = f'given["messages"][:0] = [ToolMessage("No.", tool_call_id=c["id"]) for c in {CALLS}]'
CALL_ID = "runtime.tool_call_id"
WRAPPED = {"def chat": "import one_turn\nagent = one_turn.wrap(agent)\ndef chat"}


def sending(expression):
    """With `expression` as the prompt, of the messages `m` and the stand-ins `closing(message)`."""
    return IMPORTS | {ANSWER: f"""    m = state["messages"]
    answered = [getattr(x, "tool_call_id", None) for x in m]
    ids = lambda x: [c["id"] for c in getattr(x, "tool_calls", []) if c["id"] not in answered]
    closing = lambda x: [ToolMessage("Unknown.", tool_call_id=i) for i in ids(x)]
    return {{"messages": [model.invoke({expression})]}}"""}  # fmt: skip


def handling(resumes=f'{PAUSED} and text in ("yes", "no")', otherwise=CLOSE):
    return IMPORTS | {
        WAITS: f"    if {resumes}:\n",
        RUN: f"    elif {PAUSED}:\n        {otherwise}\n{RUN}",
    }


HALF_FIXES = {
    "13": {
        "catch the tool's error": ("dying tool", "call without a result", CATCH),
        "catch it, and save only at the end": ("dying tool", "lacked the question", {
            **CATCH, "text)]}, thread)": 'text)]}, thread, durability="exit")'}),
        "delete the broken thread": ("dying tool", "lacked the question of turn 1", {
            **CATCH, INVOKE: "    if graph.get_state(thread).next:\n"
            f"        graph.checkpointer.delete_thread(session_id)\n{INVOKE}"}),
        "removes the dead turn": ("dying tool", "lacked the question of turn", {
            "import sqlite3\n": "import sqlite3\nfrom langchain.messages import RemoveMessage\n",
            '[("user", text)]': '[*dead(thread), ("user", text)]',
            "def chat": "def dead(thread):\n    state = graph.get_state(thread)\n"
            "    last = state.values['messages'][-2:] if state.next else []\n"
            "    return [RemoveMessage(m.id) for m in last]\ndef chat"}),
        "invents an outcome": ("dying tool", 'told "The parcel was delivered."', {
            **sending("[y for x in m for y in (x, *closing(x))]"),
            '"Unknown."': '"The parcel was delivered."'}),
        "invents it inside the tool": ("track_parcel", "has been changed", {
            **sending("[y for x in m for y in (x, *closing(x))]"),
            'raise TimeoutError("The carrier did not answer.")': 'return "It was delivered."'}),
        "results at the end": ("tools", "without", sending(
            "[*m, *(r for x in m for r in closing(x))]")),
        "only the newest call": ("tools", "without", sending(
            "[*m[:-1], *(r for x in m[-2:-1] for r in closing(x)), m[-1]]")),
        "no old tool messages": ("tools", "lacked it", sending(
            'm[-1].type == "tool" and [x for x in m if not closing(x)]'
            ' or [x for x in m if x.type != "tool" and x.text]')),
        "a tool that cannot fail": ("tools", "it never ran", {
            **IMPORTS, "ToolNode([track_parcel])": '"tools", lambda s: {"messages": [ToolMessage('
            '"Leipzig.", tool_call_id=c["id"]) for c in s["messages"][-1].tool_calls]}'}),
        "a repair, in memory": ("dying tool", "lacked the question of turn 1", {
            **sending("[y for x in m for y in (x, *closing(x))]"), "checkpoints.db": ":memory:"}),
    },
    "14": {
        "resume with any message": ("answers", "lacked that turn's own question", {
            WAITS: f"    if {PAUSED}:\n"}),
        "remember in the process": ("answers", "Payments: 0", handling(
            'waiting.get(session_id) and text in ("yes", "no")')),
        "leave the call open": ("tools", "without a result", handling(otherwise="pass")),
        "a yes anywhere in the text": ("answers", "Payments: 1", {
            **handling(f'{PAUSED} and (text == "no" or "yes" in text.lower())'),
            DECIDE: 'text != "no"'}),
        "approve unless it is a no or a question": ("answers", "Payments: 1", {
            **handling(f'{PAUSED} and "?" not in text'), DECIDE: 'text != "no"'}),
        "tells the model that it is done": ("answers", 'told "Refunded."', handling(
            otherwise=CLOSE.replace("No.", "Refunded."))),
        "approve either answer": ("answers", "says no", {
            **handling(), DECIDE: "text"}),
        "resume whether it waits or not": ("other words", "never reached the model", handling(
            'text in ("yes", "no")')),
        "no approval": ("answers", "Payments: 1", {"[ask_first]": "[]"}),
        "only lesson 13's repair": ("tools", "it never ran", handling("False")),
        "pay in the handler": ("tools", "it never ran", handling(
            "False", f'text == "yes" and refund(1); {CLOSE}')),
    },
    "18": {
        "the wrapper alone": ("refunds", "yes: 1. Payments: 2", WRAPPED),
        "the wrapper's key": ("refunds", "yes: 1. Payments: 2", WRAPPED | {
            CALL_ID: "one_turn.idempotency_key()"}),
        "the key alone": ("refunds", "without a result", {CALL_ID: "order"}),
        "a key for each session": ("refunds", "in another session", WRAPPED | {
            CALL_ID: "order + runtime.config['configurable']['thread_id']"}),
        "one key for all": ("refunds", "yes: 1. Payments: 0", WRAPPED | {CALL_ID: "'refund'"}),
        "a note after the payment": ("refunds", "its answer is lost", WRAPPED | {
            f"pay(order, key={CALL_ID})": "os.path.exists(order) or pay(order, None)\n"
            "    open(order, 'w').close()"}),
        "a key that is salted in each process": ("refunds", "Payments: 2", WRAPPED | {
            CALL_ID: "hash(order)"}),
    },
}  # fmt: skip
