def test_the_picker_draws_a_dead_branch_and_shows_text_only_when_asked(open_lesson):
    picker = open_lesson("17").widget("explore")
    picker.expect("Thread ana: 1 finding.")
    picker.expect("Dead branches")
    picker.expect_no("My order number")

    picker.tick("show_text")
    picker.expect("question: My order number is 4417.")
    picker.choose("thread", "ben")
    picker.expect("Thread ben: 0 findings.")
    picker.expect_no("Dead branches")
    picker.choose("thread", "hal")
    picker.expect("question: My postcode is 1100.")
