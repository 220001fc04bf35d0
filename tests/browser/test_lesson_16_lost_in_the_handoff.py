def test_the_switches_decide_what_the_specialist_hears(open_lesson):
    inspector = open_lesson("16").inspector()
    inspector.press("Play the script")
    inspector.expect("Agent 2: 2 messages never heard; 2 messages heard before")

    inspector.choose("SENDS", "the whole history")
    inspector.expect("Each agent was sent all that was said, once.")
    inspector.expect_no("✗")

    inspector.choose("SENDS", "the newest message")
    inspector.expect("SENDS=the newest message")
    inspector.choose("CHECKPOINTER", "True")
    inspector.expect("Agent 2: 2 messages never heard.")
    inspector.expect("You told me that your postcode is 1200.")
