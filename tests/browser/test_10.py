def test_the_strategy_decides_what_reaches_the_prompt(open_lesson):
    lesson = open_lesson("10")
    inspector = lesson.inspector()
    inspector.press("Play the script")
    inspector.expect("you haven't told me that")
    inspector.choose("STRATEGY", "all sessions")
    inspector.expect("You told me that your order number is 4417.")
    inspector.expect_no("Crossed")

    recall = lesson.inspector(1)
    recall.choose("FILTER", "none")
    recall.press("Play the script")
    recall.expect("Crossed: the prompt holds 1 message from session “ana/march”.")
    ana, ben = (table.bounding_box() for table in recall.box.locator("table").all())
    assert ana["x"] + ana["width"] <= ben["x"]

    misses = lesson.widget("explore")
    misses.press("Show")
    misses.expect("buffer: 20 of 20 facts")
    misses.expect_no("missed")
    misses.choose("strategy", "vector")
    misses.press("Show")
    misses.expect("Which vehicle do I drive?")
    misses.expect_no("What is my door code?")
