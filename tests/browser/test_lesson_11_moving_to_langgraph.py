def test_the_history_is_there_before_the_move_and_not_after(open_lesson):
    lesson = open_lesson("11")
    inspector = lesson.inspector()
    inspector.press("Play the script")
    inspector.expect("You told me that your order number is 4417.")
    inspector.choose("DEPLOY", "graph")
    inspector.expect("you haven't told me that")
    inspector.expect("Running: the graph. In Redis: 2 messages.")

    snippet = lesson.widget("snippet")
    snippet.expect("legacy_histories.py")
    snippet.press("Copy the command")
    snippet.expect("Copied")
    copied = lesson.page.evaluate("navigator.clipboard.readText()")
    assert copied == "labsupport copy migrate_histories src/shop/memory"
