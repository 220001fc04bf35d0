def test_a_switch_changes_the_checkpoints(open_lesson):
    lesson = open_lesson("06")
    core = lesson.inspector()
    core.press("Play the script")
    core.expect("Lost between said and stored: 4 messages.")
    core.choose("CHECKPOINTER", "in memory")
    core.expect("Nothing is lost")
    core.press("Kill and restart")
    core.expect("Lost between said and stored: 4 messages.")

    inspector = lesson.inspector(1)
    inspector.press("Play the script")
    inspector.expect("Lost between said and stored: 4 messages.")
    inspector.expect("No checkpoints.")

    inspector.choose("FAULT", "none")
    inspector.expect("4: ['human', 'ai', 'human', 'ai']")
    inspector.expect("You told me that your order number is 4417.")

    inspector.choose("FAULT", "misspelt update")
    inspector.expect("4: ['human', 'human']")
