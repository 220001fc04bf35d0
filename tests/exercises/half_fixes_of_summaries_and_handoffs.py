"""The half-fixes of lessons 15 and 16, in the form of half_fixes.py."""

SLICE = "get_buffer_string(old)[-4000:]"
WHOLE = {SLICE: "get_buffer_string(old)"}
ASK = 'llm.invoke(f"Summarise this conversation.\\n{transcript}\\nNew summary:").text'
REQUEST, HISTORY = '{"messages": [request]}', 'runtime.state["messages"]'
SPECIALIST = 'system_prompt="You handle returns."'
REMEMBERS = {SPECIALIST: f"{SPECIALIST}, checkpointer=True"}
LACKED = "the specialist's prompt lacked the question of turn 1"


def passing(messages):
    return {REQUEST: f'{{"messages": [*{messages}, request]}}'}


HALF_FIXES = {
    "15": {
        "a larger slice": ("summary", "had not been shown", {"-4000:": "-8000:"}),
        "a slice of 12,000": ("paste", "No summary was made from", {"-4000:": "-12000:"}),
        "a slice of 500,000": ("paste", "A larger limit only", {"-4000:": "-500_000:"}),
        "the oldest in place of the newest": ("summary", "had not been shown", {"-4000:": ":4000"}),
        "no summary": ("overflow", "refused even a short turn", {"if not old or": "if True or"}),
        "a trigger past the context": ("overflow", "refused even a short turn", {
            **WHOLE, "< 3000": "< 9000"}),
        "leaves the previous summary out": ("summary", "without the one before", {
            SLICE: "get_buffer_string([m for m in old if not m.text.startswith('Earlier: ')])"}),
        "carries on without a summary": ("summary", "although the call has failed", {
            **WHOLE, f"summary = {ASK}": f"try:\n        summary = {ASK}\n"
            "    except Exception:\n        summary = 'No summary is available.'"}),
    },
    "16": {
        "asks the supervisor to repeat it": ("handoffs", LACKED, {
            "for returns.": "for returns. Put all that the customer said in the request."}),
        "checkpointer=True": ("handoffs", LACKED, REMEMBERS),
        "a saver of its own": ("handoffs", LACKED, {
            SPECIALIST: f"{SPECIALIST}, checkpointer=InMemorySaver()"}),
        "the newest messages": ("handoffs", LACKED, passing(f"{HISTORY}[-20:-1]")),
        "the newest 3,000": ("long thread", LACKED, passing(f"{HISTORY}[-3000:-1]")),
        "the first message": ("handoffs", "lacked the question of turn 2", passing(
            f"{HISTORY}[:1]")),
        "the open call too": ("handoffs", "a tool call without its result", passing(HISTORY)),
        "a memory and the history": ("handoffs", "more often than", {
            **REMEMBERS, **passing(f"[m.text for m in {HISTORY} if m.type == 'human']")}),
        "one list for all customers": ("isolation", "held the other's text", {
            **passing("said"), "def returns": "said = []\ndef returns",
            "def chat(session_id, text):": "def chat(session_id, text):\n    said.append(text)"}),
        "everybody's words, in a long session": ("handoffs", "the other's text", {
            **passing(f"(said if len({HISTORY}) > 24 else {HISTORY}[:-1])"),
            "def returns": "said = []\ndef returns",
            "def chat(session_id, text):": "def chat(session_id, text):\n    said.append(text)"}),
        "no specialist": ("handoffs", "no answer of a specialist", {
            f'specialist.invoke({REQUEST})["messages"][-1].text': "'Done.'"}),
        "a briefed call whose answer is thrown away": ("handoffs", LACKED, {
            "    return specialist.invoke(": f"    llm.invoke({HISTORY}[:-1])\n"
            "    return specialist.invoke("}),
    },
}  # fmt: skip
