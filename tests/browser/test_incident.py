def test_an_incident_is_investigated_named_and_graded(open_lesson):
    lesson = open_lesson("incident_2")
    overlap = lesson.widget("explore")
    overlap.press("Send both at once")
    overlap.expect("Lost between said and stored: 2 messages")
    overlap.expect("you haven't told me that")
    overlap.expect("turn 2: SqliteSaver #1, loaded 0, sent 0, saved 2")

    cause = lesson.widget("predict")
    cause.press("Two turns overlapped")
    cause.expect("✓ Yes")

    grade = lesson.widget("explore", 1)
    grade.press("Grade")
    grade.expect("Not yet")
    finding = grade.box.get_by_text("✗ concurrency")
    finding.wait_for(state="hidden")
    grade.box.get_by_text("What the grader found").click()
    finding.wait_for(state="visible")
