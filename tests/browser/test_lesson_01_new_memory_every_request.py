from pathlib import Path

SNIPPETS = Path(__file__).parents[2] / "snippets"


def test_the_switch_moves_the_memory(open_lesson):
    lesson = open_lesson("01")
    inspector = lesson.inspector()
    inspector.press("Play the script")
    inspector.expect("Lost between said and stored")
    inspector.choose("MEMORY", "global")
    inspector.expect("Crossed: the prompt holds 4 messages from session “ana”")
    inspector.choose("MEMORY", "per session")
    inspector.expect("MEMORY=per session")
    inspector.expect("You told me that your order number is 4417.")
    inspector.expect_no("✗")

    prediction = lesson.widget("predict")
    prediction.press("The first turn")
    prediction.expect("✗ No")
    prediction.press("Nothing")
    prediction.expect("✓ Yes")

    hints = lesson.widget("hints")
    for number in (1, 2, 3):
        hints.expect_no(f"Hint {number}.")
        hints.press(f"Show hint {number} of 3")
        hints.expect(f"Hint {number}.")
    hints.expect_no("setdefault")
    hints.press("Show the solution")
    hints.expect("setdefault")

    snippet = lesson.widget("snippet")
    snippet.press("Copy session_bot.py")
    snippet.expect("Copied")
    copied = lesson.page.evaluate("navigator.clipboard.readText()")
    assert copied == (SNIPPETS / "session_bot.py").read_text(encoding="utf-8")
