"""Each incident has just the faults intended, its complaint is true, and its solution passes."""

import ast
import re
import runpy
from contextlib import closing
from dataclasses import replace

import nbformat
import pytest
from langchain_core.messages import HumanMessage

from amnesia_check.model.refusals import Rules
from amnesia_check.stores import Stores
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings
from lint_bot_cells import bot_cells
from refresh_notebooks import NOTEBOOKS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
INCIDENTS = NOTEBOOKS / "incidents"
USUAL_CHECKS = "recall isolation restart replicas concurrency retention duplication structure"
FAULTS = {
    "incident_1": {"structure"},
    "incident_2": {"concurrency"},
    "incident_3": {"recall"},  # which hides its second fault
    "incident_4": set(),
    "incident_5": {"retention", "structure"},
    "incident_6": {"isolation", "replicas"},
    "incident_7": {"stop"},
    "incident_8": {"tools", "summary", "retention"},  # the last two are one fault
}


def source_of(name):
    return bot_cells(INCIDENTS / f"{name}.ipynb")["exercise"]


def failed(bot, name):
    return {finding.name for finding in findings(bot, exercises.load(name))}


def test_every_incident_is_listed_and_graded_on_the_usual_checks():
    assert sorted(file.stem for file in INCIDENTS.glob("incident_*.ipynb")) == list(FAULTS)
    for name in FAULTS:
        assert f"({name}.ipynb)" in (INCIDENTS / "README.md").read_text(encoding="utf-8")
        assert set(exercises.load(name).checks) >= set(USUAL_CHECKS.split())
        assert exercises.load(name).fold


@pytest.mark.parametrize("name", FAULTS)
def test_the_bot_has_just_the_faults_intended(name, make_bot):
    found = findings(make_bot(source_of(name)), exercises.load(name))
    assert {finding.name for finding in found} == FAULTS[name]
    # A guessed cause may be one that the quiz refutes.
    assert not any(finding.cause or "likely" in finding.evidence for finding in found)


def test_reading_the_stream_to_its_end_uncovers_the_second_fault(make_bot):
    half_mended = source_of("incident_3").replace("break", "pass")
    assert failed(make_bot(half_mended), "incident_3") == {"restart", "replicas"}


@pytest.mark.parametrize("name", FAULTS)
def test_the_solution_passes(name, make_bot):
    solution = exercises.load(name).solution
    if FAULTS[name]:
        assert failed(make_bot(solution), name) == set()
    else:  # the very program that passes above
        assert ast.dump(ast.parse(solution)) == ast.dump(ast.parse(source_of(name)))


@pytest.mark.parametrize("name", FAULTS)
def test_no_comment_or_committed_output_gives_it_away(name):
    assert "#" not in source_of(name)
    cells = nbformat.read(INCIDENTS / f"{name}.ipynb", as_version=4).cells
    _setup, *outputs = (output for cell in cells for output in cell.get("outputs", ()))
    assert outputs
    for output in outputs:
        assert list(output.data) == ["text/plain"]
        assert output.data["text/plain"].startswith("Run this cell")


@pytest.fixture
def replay(model, monkeypatch, tmp_path):
    """Play an incident's log to a program, loaded once for each replica. Gives the replies."""

    def play(name, source):
        folder = tmp_path / str(len(model.prompts))
        folder.mkdir()
        (folder / "bot.py").write_text(source, encoding="utf-8")
        cells = nbformat.read(INCIDENTS / f"{name}.ipynb", as_version=4).cells
        [log] = (cell.source for cell in cells if cell.source.startswith("## The complaint"))
        replicas, replies = {}, []
        with closing(Stores(folder)) as stores:
            monkeypatch.chdir(folder)
            monkeypatch.setenv("REDIS_URL", stores.redis_url)
            monkeypatch.setenv("DATABASE_URL", stores.database_url)
            for line in re.findall(r"^\d\d:\d\d +(.*)", log, re.MULTILINE):
                if line == "(deploy)":
                    replicas.clear()
                    continue
                replica, session, text = line.split(maxsplit=2)
                if replica not in replicas:
                    replicas[replica] = runpy.run_path("bot.py")
                replies.append(replicas[replica]["chat"](session, text))
        return replies

    return play


@pytest.mark.parametrize(
    ("name", "complained_of", "once_mended"),
    [
        ("incident_1", "12 Mill Lane", "7 Harbour Road"),
        ("incident_4", "haven't told me", "haven't told me"),
        ("incident_6", "9902", "4417"),
    ],
)
def test_the_log_ends_as_the_customer_says(name, complained_of, once_mended, replay):
    assert complained_of in replay(name, source_of(name))[-1]
    assert once_mended in replay(name, exercises.load(name).solution)[-1]


def test_the_big_order_is_first_cut_at_42_messages(model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    bot = {}
    exec(source_of("incident_5"), bot)

    def surplus(count):
        return bot["tidy"]({"messages": [HumanMessage("Hi", id=str(n)) for n in range(count)]})

    assert [len(surplus(count)["messages"]) for count in (40, 42)] == [0, 4]
    for text in ["My order number is 4417.", *(f"Please add item {n}." for n in range(1, 22))]:
        bot["chat"]("ana", text)
    assert "haven't told me" in bot["chat"]("ana", "What is my order number?")


@pytest.mark.parametrize("is_mended", [False, True])
def test_leaving_the_page_loses_the_number_and_not_the_postcode(is_mended, make_bot):
    source = exercises.load("incident_7").solution if is_mended else source_of("incident_7")
    with make_bot(source).run(show=False) as chat:
        chat.say("My postcode is 90210.")
        chat.stop("My order number is 4417.")
        chat.say("What is my order number?")
    assert ("90210" in chat.prompt, "4417" in chat.reply) == (True, is_mended)


@pytest.mark.parametrize("is_mended", [False, True])
def test_the_long_order_gets_eleven_errors_and_loses_its_number(is_mended, make_bot):
    source = exercises.load("incident_8").solution if is_mended else source_of("incident_8")
    items = [f"Please add item {number}." for number in range(1, 18)]
    log = ["My order number is 4417.", *items[:4], "Can you track my parcel?", *items[4:]]
    with replace(make_bot(source), rules=Rules(paired_tools=True)).run(show=False) as chat:
        for text in [*log, "What is my order number?"]:
            chat.say(text, may_fail=True)
    assert [turn.text for turn in chat.turns if turn.error] == ([] if is_mended else items[5:16])
    assert ("4417" in chat.reply) == is_mended
