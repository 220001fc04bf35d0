"""Each rule on recorded turns. No process runs: a bot is the function that makes its prompt."""
# ruff: noqa: E501

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from amnesia_check.checks.table import EVERYWHERE, TABLE
from amnesia_check.engine.marking_model import MarkingModel
from amnesia_check.engine.player import Player
from amnesia_check.engine.script import Script
from amnesia_check.engine.steps import (
    Ask,
    Options,
    Overlap,
    Restart,
    SmallTalk,
    Stop,
    TalkOn,
    Tell,
    UseTool,
    calm,
)
from amnesia_check.engine.summaries import summary_calls
from amnesia_check.model import Message, Prompt, Tool

RULES = {rule for row in TABLE.values() for rule in row.rules}


class Recorder:
    """Stands where the engine does. `show(history, turn, bot)` is what the model sees."""

    folder = Path("scratch")

    def __init__(self, script, show, aside):
        self.restarts, self.histories = 0, defaultdict(list)
        self._show, self._aside = show, aside
        self._model = MarkingModel(script, {"look": {}}, lambda tool: True)

    def process(self, replica):
        pass

    def restart(self):
        self.restarts += 1

    def take(self, turn):
        history, new = self.histories[turn.session], [Message("user", turn.text)]
        if self._aside and history:
            self._call(turn, [*history, Message("user", self._aside)])
        while True:
            turn.answer = self._call(turn, [*self._show(history, turn, self), *new])
            reply = turn.answer.reply
            new.append(Message("assistant", reply.text, reply.tool_calls))
            new += [Message("tool", "At the depot.", (), call.id) for call in reply.tool_calls]
            if not reply.tool_calls:
                break
        history += new
        turn.reply = reply.text

    def _call(self, turn, messages):
        turn.calls.append(self._model.respond(Prompt(tuple(messages), (Tool("look"),)), turn))
        return turn.calls[-1]


def record(steps, show=lambda history, turn, bot: history, aside=""):
    script = Script()
    return Player(Recorder(script, show, aside), script, Options(8, 2000, ("look",))).play(steps)


def faults(play):
    return {fault.name for rule in RULES for fault in rule(play.turns)}


def each(change):
    return lambda history, turn, bot: [change(message) for message in history]


TALK = [TalkOn(), Ask()]
TOOL = [Tell(), UseTool("look"), Ask()]
ODD = [Tell(ending="{x} 5%", reply_ending="C:\\new"), Ask(), Ask(reworded=True)]
CASES = {
    "a window": (TALK, lambda h, t, b: h[-4:], {"lost_turn"}),
    "the oldest rows": (TALK, lambda h, t, b: h[:6], {"lost_newest"}),
    "in the process": ([Tell(), Restart(), Ask()], lambda h, t, b: h * (not b.restarts), {"lost_turn"}),
    "on one replica": ([Tell(), Ask(replica="B")], lambda h, t, b: h * (t.replica == "A"), {"lost_turn"}),
    "one history": (
        [Tell(), Tell(session="{ben}")],
        lambda h, t, b: sum(b.histories.values(), []),
        {"leak"},
    ),
    "one history for a session's users": (
        [Tell(user="{ana}"), Tell(user="{ben}")], lambda h, t, b: h, {"leak"}
    ),
    "the last turn twice": (TALK, lambda h, t, b: h + h[-2:], {"doubled_message"}),
    "twice in a string": (
        TALK, lambda h, t, b: [Message("system", "\n".join(m.text for m in h + h))], {"doubled_message"}
    ),
    "rules with each turn": (
        TALK,
        lambda h, t, b: [Message("system", "Be brief, please.")] * (len(h) // 2 + 1) + h,
        {"repeated_instructions"},
    ),
    "newest first": (TALK, lambda h, t, b: h[::-1], {"out_of_order"}),
    "no replies": (TALK, lambda h, t, b: h[::2], {"missing_reply"}),
    "one speaker": (TALK, each(lambda m: replace(m, role="user")), {"wrong_speaker"}),
    "a repr": (TALK, each(lambda m: Message("system", str(("user", m.text)))), {"repr_of_messages"}),
    "no results": (
        TOOL, lambda h, t, b: [m for m in h if m.role != "tool"], {"parted_tool_pair", "lost_result"}
    ),
    "no calls": (TOOL, lambda h, t, b: [m for m in h if not m.tool_calls], {"parted_tool_pair"}),
    "neither": (
        TOOL, lambda h, t, b: [m for m in h if m.role != "tool" and m.text], {"lost_result"}
    ),
    "doubled braces": (ODD, each(lambda m: replace(m, text=m.text.replace("{", "{{"))), {"changed_text"}),
    "lost backslashes": (ODD, each(lambda m: replace(m, text=m.text.replace("\\", ""))), {"changed_text"}),
}  # fmt: skip


@pytest.mark.parametrize("steps", [TALK, TOOL, ODD, [Tell(), Restart(), Ask(replica="B")]])
def test_no_rule_faults_a_whole_history(steps):
    play = record(steps)
    assert play.is_whole and play.turns[-1].holds(play.turns[0])
    assert faults(play) == set()


@pytest.mark.parametrize("bot", CASES)
def test_the_rules_together_find_just_the_bots_faults(bot):
    steps, show, expected = CASES[bot]
    assert faults(record(steps, show)) == expected


def test_each_rule_for_every_conversation_has_a_check_to_report_it():
    assert set(EVERYWHERE) < RULES


def test_a_play_can_be_played_again_from_its_steps_with_new_ids():
    first = record(TALK)
    again = record(first.steps)
    assert first.steps == again.steps == [Tell(), *[SmallTalk()] * 8, Ask()]
    assert first.turns[0].session != again.turns[0].session


def test_a_calm_scenario_has_no_event():
    race = Overlap(Tell(), Tell("ticket", replica="B"))
    steps = [race, Stop(Tell()), Restart(), UseTool("look"), *ODD]
    play = record(list(map(calm, steps)))
    assert [turn.step for turn in play.turns] == [0, 0, 1, 3, 3, 4, 5, 6]
    assert not any(t.is_eventful or t.restarts or t.replica != "A" for t in play.turns)
    assert len(play.turns[5].ending) == len(ODD[0].ending)


@pytest.mark.parametrize(
    ("request_", "is_sent_again", "summaries"),
    [
        ("Summarize this.", False, 3),
        ("Fais le point.", True, 3),
        ("Billing or delivery?", False, 0),
        ("Summarize this as a title.", False, 0),
    ],
)
def test_a_summary_is_known_by_its_words_or_by_its_use(request_, is_sent_again, summaries):
    notes = []

    def show(history, turn, bot):
        notes.extend(Message("system", call.reply.text) for call in turn.calls)
        return notes * is_sent_again + history

    assert len(summary_calls(record([TalkOn(3)], show, request_).turns)) == summaries
