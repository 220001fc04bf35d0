def test_a_kill_and_a_second_replica_lose_nothing_once_the_backend_is_shared(open_lesson):
    inspector = open_lesson("02").inspector(1)
    inspector.say("My order number is 4417.")
    inspector.expect("Nothing is lost")
    inspector.press("Kill and restart")
    inspector.expect("Lost between said and stored: 2 messages")

    inspector.choose("BACKEND", "redis")
    inspector.expect("BACKEND=redis")
    inspector.choose("Replica", "B")
    inspector.say("What is my order number?")
    inspector.expect("to replica B")
    inspector.expect("You told me that your order number is 4417.")
    inspector.expect_no("✗")
