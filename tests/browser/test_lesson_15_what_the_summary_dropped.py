def test_the_trigger_and_the_trim_decide_what_is_dropped(open_lesson):
    inspector = open_lesson("15").inspector()
    inspector.press("Play the script")
    inspector.expect("not read whole for its summary: turns 1–3 dropped.")
    inspector.expect("you haven't told me that")

    inspector.choose("TRIM", "None")
    inspector.expect("TRIM=None")
    inspector.expect("You told me that your order number is 4417.")
    inspector.expect_no("✗")

    inspector.choose("TRIM", 4000)
    inspector.expect("TRIM=4000")
    inspector.choose("TRIGGER", 5000)
    inspector.expect("TRIGGER=5000")
    inspector.expect("passed on")
    inspector.expect_no("✗")

    inspector.choose("TRIM", 2000)
    inspector.expect("TRIM=2000")
    inspector.expect("✗ dropped")
    inspector.expect("you haven't told me that")
