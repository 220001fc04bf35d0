import re

ENDINGS = {
    "double click": "Sent with the next click",
    "closed tab": "She closes the tab",
    "kill": "exited with code 1",
    "Regenerate": "She pressed Regenerate",
}


def test_each_mishap_pays_twice_and_after_the_fix_once(open_lesson):
    lesson = open_lesson("18")
    for number, payments in enumerate((2, 1)):
        inspector = lesson.inspector(number)
        inspector.choose("MISHAP", "double click")
        inspector.press("Play the script")
        for mishap, sign in ENDINGS.items():
            inspector.choose("MISHAP", mishap)
            inspector.expect(f"MISHAP={mishap}")
            inspector.expect(sign)
            is_whole = mishap != "Regenerate"
            inspector.expect(
                "Nothing is lost" if is_whole else "Lost between the tool and the store"
            )
            inspector.expect(f"Payments in the ledger: {payments}")
        inspector.expect(re.compile(r"The run pauses.*Customer: yes.*Result:.*Tool call:", re.S))
        panes, ledger = inspector.box.locator("table"), inspector.box.get_by_text("Payments in the")
        assert (
            panes.bounding_box()["x"] + panes.bounding_box()["width"] <= ledger.bounding_box()["x"]
        )
