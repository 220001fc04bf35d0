def test_the_history_is_there_before_the_move_and_not_after(open_lesson):
    inspector = open_lesson("11").inspector()
    inspector.press("Play the script")
    inspector.expect("You told me that your order number is 4417.")
    inspector.choose("DEPLOY", "graph")
    inspector.expect("you haven't told me that")
    inspector.expect("Running: the graph. In Redis: 2 messages.")
