def test_free_chat_is_played_again_under_each_strategy(open_lesson):
    lesson = open_lesson("00")
    inspector = lesson.inspector()
    inspector.say("")
    inspector.expect("Type a message first.")
    for text in ("My dog is called Rex", "<script>window.ran = 1</script> $1 or $2", "你好 🙂"):
        inspector.say(text)
        inspector.expect(f"Customer: {text}")
    inspector.box.get_by_label("Message").fill("What is my dog called?")
    inspector.press("Send")
    inspector.expect("You told me that your dog is called Rex.")
    assert lesson.page.evaluate("window.ran") is None
    assert inspector.box.locator("mjx-container").count() == 0

    inspector.choose("MEMORY", "window")
    inspector.expect("Lost between the store and the prompt: 2 messages.")
    inspector.expect("I cannot match that question to anything in my prompt.")
    inspector.choose("MEMORY", "summary")
    inspector.expect("The customer said: My dog is called Rex.")


def test_the_progress_cell_runs_alone_in_a_new_kernel(open_lesson):
    lesson = open_lesson("00", whole=True, run=False)
    shown = lesson.run(lesson.page.locator(".jp-Cell").count() - 2)
    shown.expect("To do")
    shown.expect("11 · Moving to LangGraph")
    shown.choose("You", "run an agent")
    shown.expect("18 · The refund paid twice: to do")
    shown.expect_no("Moving to LangGraph")
    shown.box.get_by_role("link", name="18 · The refund paid twice").click()
    lesson.page.get_by_role("tab", name="18_the_refund_paid_twice").wait_for()
