def test_a_square_of_the_matrix_runs_pytest(open_lesson):
    lesson = open_lesson("09")
    square = lesson.widget("explore")
    square.choose("fault", "never_sent")
    square.press("Run pytest")
    square.expect("PASSED test_five.py::test_canned[never_sent]")

    square.choose("test", "recall")
    square.press("Run pytest")
    square.expect("assert '4417' in 'Human: What is my order number?'")

    inspector = lesson.inspector()
    inspector.press("Play the script")
    inspector.expect("Lost between the store and the prompt: 2 messages.")
