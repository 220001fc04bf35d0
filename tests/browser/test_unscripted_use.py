"""What people do to a widget that a script would not."""

import os
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "import labsupport as lab\nmodel = lab.setup()",
    "%%bot small\n" + (Path(__file__).parents[1] / "small_bot.py").read_text(encoding="utf-8"),
    "lab.inspector(small, restart=True)",
]
OLD = "This result is old."
SAYS_STOPPED = """() => [...document.querySelectorAll(".lab-panel")].some(
    panel => getComputedStyle(panel, "::before").content.includes("kernel has stopped"))"""


def write_notebook(lab, name, cells=CELLS):
    notebook = new_notebook(cells=[new_code_cell(source) for source in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, lab / "notebooks" / f"{name}.ipynb")


def test_keyboard_double_clicks_and_a_reload(open_lesson, jupyterlab):
    write_notebook(jupyterlab[0], "newcomer")
    lesson = open_lesson("newcomer", whole=True, new_page=True)
    inspector, keyboard = lesson.inspector(), lesson.page.keyboard
    box = inspector.box.get_by_label("Message")

    box.focus()
    keyboard.type("Half a thought")
    inspector.press("Kill and restart")  # leaving the box sends nothing
    inspector.expect("Nothing has been said yet.")
    box.focus()
    keyboard.press("End")
    keyboard.type(", and the rest.")
    keyboard.press("Tab")
    keyboard.press("Enter")
    inspector.expect("Customer: Half a thought, and the rest.")
    keyboard.press("Shift+Tab")
    keyboard.type("My order number is 4417.\n")
    inspector.expect("Customer: My order number is 4417.")

    box.fill("What is my order number?")
    inspector.box.get_by_role("button", name="Send").dblclick()
    inspector.expect("You told me that your order number is 4417.")
    inspector.say("x" * 100_000)
    inspector.expect("(100,000 characters)")
    assert inspector.box.locator("tbody tr").count() == 9  # the restart, and four turns

    lesson.command("docmanager:save")
    lesson.page.reload()
    inspector.press("Kill and restart")
    inspector.expect("Lost between said and stored: 8 messages.")


def test_cells_out_of_order_and_a_new_kernel(open_lesson, jupyterlab):
    write_notebook(jupyterlab[0], "careless")
    lesson = open_lesson("careless", whole=True, run=False, new_page=True)
    for index in (2, 1):
        lesson.run(index).expect("Run All Above")
    lesson.run(0)
    lesson.run(1, f"# Mine\n{CELLS[1]}").expect("must be the first of its cell")
    lesson.run(1, CELLS[1])
    lesson.run(1, CELLS[1].partition("\n")[2]).expect("has lost its first line, `%%bot small`")

    inspector = lesson.run(2)
    inspector.say("My order number is 4417.")
    inspector.expect("Nothing is lost")
    assert not lesson.page.evaluate(SAYS_STOPPED)
    lesson.command("docmanager:save")
    lesson.page.evaluate(
        "async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }"
    )
    lesson.page.wait_for_function(SAYS_STOPPED)
    inspector.say("Is anybody there?")
    assert inspector.box.get_by_label("Message").input_value() == "Is anybody there?"

    lesson.page.reload()  # as when the learner comes back next week
    inspector.expect("Customer: My order number is 4417.")
    lesson.page.wait_for_function(SAYS_STOPPED)
    for index, source in enumerate(CELLS):
        lesson.run(index, source)
    inspector.say("I am back.")
    inspector.expect("Customer: I am back.")
    assert not lesson.page.evaluate(SAYS_STOPPED)


def test_four_messages_typed_at_once_into_a_busy_inspector_are_four_turns(
    open_lesson, jupyterlab, tmp_path
):
    gate = tmp_path / "gate"
    os.mkfifo(gate)  # the bot cannot start before the test has written to it
    cells = [CELLS[0], f"{CELLS[1]}\nopen({str(gate)!r}).read()", CELLS[2]]
    write_notebook(jupyterlab[0], "hasty", cells)
    lesson = open_lesson("hasty", whole=True)
    inspector = lesson.inspector()
    texts = ["hi", "my order is 4417", "it is broken", "it is broken"]
    box = inspector.box.get_by_label("Message")
    box.focus()
    lesson.page.keyboard.type("\n".join([*texts, "and half a"]))
    inspector.expect("Working: waiting for the bot")
    gate.write_text("")
    rows = inspector.box.locator("tbody tr")
    rows.nth(7).wait_for()
    said = [row.locator("td").first.inner_text().strip() for row in rows.all()]
    assert said[::2] == [f"Customer: {text}" for text in texts]
    assert box.input_value() == "and half a"


def test_a_result_is_marked_as_old_until_it_is_made_again(open_lesson, jupyterlab):
    more = [
        'lab.grade(small, "01")',
        'with small.run() as chat:\n    chat.say("Hello.")',
        "lab.race(small)",
        'lab.explore(lambda size: lab.grade(small, "01"), button="Grade", size=[1, 2])',
    ]
    write_notebook(jupyterlab[0], "changing", CELLS + more)
    lesson = open_lesson("changing", whole=True)
    inspector, grade, panes, race, explore = results = list(map(lesson.output, range(2, 7)))
    inspector.say("Hello.")
    race.press("Request 1: load")
    explore.press("Grade")
    explore.expect("Graded on")
    explore.choose("size", 2)
    explore.expect("It is from before you changed a control. Press Grade again.")
    explore.press("Grade")
    explore.expect_no(OLD)

    lesson.run(1)  # the same text
    assert lesson.page.get_by_text(OLD).count() == 0
    lesson.run(1, f"{CELLS[1]}\nEDITED = True")
    for result in results:
        result.expect("It is from before you changed the cell %%bot small.")
    assert lesson.page.get_by_text(OLD).count() == len(results)

    inspector.say("Hello again.")
    race.press("Start over")
    explore.press("Grade")
    lesson.run(3)
    lesson.run(4)
    for result in results:
        result.expect_no(OLD)
    grade.expect("Graded on")
    panes.expect("Customer: Hello.")
