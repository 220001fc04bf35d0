def test_a_switch_changes_the_checkpoints(open_lesson):
    inspector = open_lesson("06").inspector()
    inspector.press("Play the script")
    inspector.expect("Lost between said and stored: 4 messages.")
    inspector.expect("No checkpoints.")

    inspector.choose("FAULT", "none")
    inspector.expect("4: ['human', 'ai', 'human', 'ai']")
    inspector.expect("You told me that your order number is 4417.")

    inspector.choose("FAULT", "misspelt update")
    inspector.expect("4: ['human', 'human']")
