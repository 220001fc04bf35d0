def test_only_a_death_in_the_tool_leaves_a_gap(open_lesson):
    inspector = open_lesson("13").inspector()
    inspector.press("Play the script")
    inspector.expect("the store and the prompt hold a tool call without its result")
    inspector.expect("What the model refused")

    for place in ("before the call", "after the result"):
        inspector.choose("DIES", place)
        inspector.expect(f"The turn died {place}.")
        inspector.expect("You told me that your order number is 4417.")
        inspector.expect_no("no result")
    inspector.expect("Result: Order 4417 is refunded.")

    inspector.choose("DIES", "in the tool")
    inspector.choose("BY", "a kill")
    inspector.expect("DIES=in the tool · BY=a kill")
    inspector.expect("The bot's process exited")
    inspector.expect("✗ no result")
