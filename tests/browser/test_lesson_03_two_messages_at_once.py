def step(race, *clicks):
    for label in clicks:
        race.press(f"Request {label}")


def test_stepping_loses_a_turn_until_the_lock_is_shared(open_lesson):
    race = open_lesson("03").widget("race", 1)
    step(race, "1: load", "2: load", "1: model", "2: model", "1: save", "2: save")
    race.expect("Both requests are done")
    race.expect("Lost between said and stored: 2 messages")

    race.choose("LOCK", "shared")
    race.choose("Replicas", 2)
    race.expect("Request 2, replica B")
    step(race, "1: load", "2: load")
    race.expect("for the lock")
    step(race, "1: model", "1: save", "2: model", "2: save")
    race.expect("You told me that your order number is 4417.")
    race.expect_no("✗")
