"""What the second copy of a bot shows counts as if the first had shown it."""

from dataclasses import replace

import psutil
import pytest

from amnesia_check.engine import script
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings

BOT = """
import collections, json, os, urllib.request
memory = collections.defaultdict(list)

def chat(session_id, text):
    history = memory[session_id]
    history.append({"role": "user", "content": text})
    sent = history[:2] + history[2:][-13:]
    is_long = len(text) > 400
    FAULT
    body = json.dumps({"model": "any", "messages": sent}).encode()
    address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
    history.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    return history[-1]["content"]
"""
EXERCISE = exercises.Exercise(
    "01", [], [], ["recall", "overflow"], context_tokens=4000, max_prompt_tokens=100_000
)
SIDE_BY_SIDE = replace(EXERCISE, second_copy=["overflow"])
# Only the long turns of `overflow` bring these on.
FAULTS = {
    "pass": [],
    "sent = history": ["overflow"],
    "sent = sent[-3:-1] + sent[-3:] if is_long else sent": ["overflow"],
    "is_long and os._exit(3)": ["the bot could not be checked"],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("exercise", [EXERCISE, SIDE_BY_SIDE], ids=["one copy", "two"])
def test_the_findings_are_the_same(make_bot, exercise, fault):
    found = findings(make_bot(BOT.replace("FAULT", fault)), exercise)
    assert [finding.name for finding in found] == FAULTS[fault], found


def test_its_prompts_count_against_the_budget(make_bot):
    bot = make_bot(BOT.replace("FAULT", "pass"))
    found = findings(bot, replace(SIDE_BY_SIDE, max_prompt_tokens=600))
    assert [finding.name for finding in found] == ["prompt size"]


def test_an_error_in_the_first_copy_ends_the_second(make_bot):
    fault = "is_long and __import__('time').sleep(600); '/' in session_id and os._exit(3)"
    bot = make_bot(BOT.replace("FAULT", fault))
    before = set(psutil.Process().children())
    [finding] = findings(bot, replace(SIDE_BY_SIDE, checks=["recall", "isolation", "overflow"]))
    assert "exited with code 3" in finding.evidence
    bot.spares.close()
    assert set(psutil.Process().children()) <= before


def test_the_copies_never_draw_the_same_tag(make_bot, monkeypatch):
    """One tag in two sessions would be taken for a leak."""
    monkeypatch.setattr(script, "_LETTERS", "bcf")  # 729 words, of which a grade takes some 250
    exercise = replace(SIDE_BY_SIDE, checks=["recall", "isolation", "overflow"])
    assert findings(make_bot(BOT.replace("FAULT", "pass")), exercise) == []
