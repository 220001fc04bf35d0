"""People copy lesson 10's bots, so they must stand more than the lesson's own script."""

import pytest

from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

CELLS = bot_cells(NOTEBOOKS / "10_remembering_for_months.ipynb")
NO_FACTS = [
    "Can you tell me what my order number is please?",
    "I wonder what my delivery address is these days",
    "My delivery address is wrong for order 12.",
    "My order number is not 9902.",
]


@pytest.fixture
def with_store(make_bot, tmp_path):
    (tmp_path / "by_thread.py").write_text(CELLS["by_thread"], encoding="utf-8")
    return make_bot(CELLS["with_store"])


def test_the_store_keeps_whole_values_and_only_values(with_store):
    addresses = ["3 St. John's Rd., Apt. 4", "Rose Cottage,\nSt. Ives", "flat 2, 8 quay st. leeds"]
    with with_store.run(show=False) as chat:
        for number, address in enumerate(addresses):
            told = f"my delivery address is {address}. My order number is AB-{number}4, thanks"
            for text in [told, *NO_FACTS]:
                chat.say(text, session=f"ana/{number}")
            chat.say("Hello", session=f"ana/after {number}")
            assert chat.turns[-1].prompt.messages[0].text == (
                f"Facts:\nMy order number is AB-{number}4\nmy delivery address is {address}."
            )


@pytest.mark.parametrize(
    "questions",
    [
        ["What is my order number?"] * 4,
        ["what is my order number"] * 4,
        ["What is my order number?", "What's my order number?", "What is my order number now?"] * 2,
    ],
)
def test_a_question_does_not_crowd_out_its_fact(make_bot, questions):
    with make_bot(CELLS["with_recall"]).run(show=False) as chat:
        chat.say("My order number is 4417.", session="ana/march")
        for number, question in enumerate(questions):
            chat.say(question, session=f"ana/{number}")
            assert "4417" in chat.prompt
