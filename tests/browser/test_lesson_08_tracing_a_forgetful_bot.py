def test_the_trace_shows_counts_and_then_text(open_lesson):
    inspector = open_lesson("08").inspector()
    inspector.press("Play the script")
    inspector.expect("turn 2: MaskingMemory #1, loaded 0, sent 0, saved 0")
    inspector.expect("! not saved")
    inspector.expect_no("loaded []")
    inspector.choose("TRACE", "text")
    inspector.expect("loaded []")
