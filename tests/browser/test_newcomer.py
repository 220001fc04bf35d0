"""What people do to a widget that a script would not."""

from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "import labsupport as lab\nmodel = lab.setup()",
    "%%bot small\n" + (Path(__file__).parents[1] / "small_bot.py").read_text(encoding="utf-8"),
    "lab.inspector(small, restart=True)",
]
SAYS_STOPPED = """() => [...document.querySelectorAll(".lab-panel")].some(
    panel => getComputedStyle(panel, "::before").content.includes("kernel has stopped"))"""


def write_notebook(lab, name):
    notebook = new_notebook(cells=[new_code_cell(source) for source in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, lab / "notebooks" / f"{name}.ipynb")


def test_keyboard_double_clicks_and_a_reload(open_lesson, jupyterlab):
    write_notebook(jupyterlab[0], "newcomer")
    lesson = open_lesson("newcomer", whole=True)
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
    lesson = open_lesson("careless", whole=True, run=False)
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

    lesson.page.reload()  # as when the learner comes back next week
    inspector.expect("Customer: My order number is 4417.")
    lesson.page.wait_for_function(SAYS_STOPPED)
    for index, source in enumerate(CELLS):
        lesson.run(index, source)
    inspector.say("I am back.")
    inspector.expect("Customer: I am back.")
    assert not lesson.page.evaluate(SAYS_STOPPED)
