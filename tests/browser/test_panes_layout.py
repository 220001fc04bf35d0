"""The panes stay readable in a long conversation and in a narrow window."""

import pytest

from amnesia_check.engine.transcript import Look, ModelCall, Transcript, Turn
from amnesia_check.model import Message, Prompt, Reply
from amnesia_check.panes import drawing

COVERED_HEADINGS = """() => {
    const scroller = document.querySelector("[tabindex='0']"), covered = new Set();
    for (let up = 0; up < scroller.scrollHeight - scroller.clientHeight; up += 10) {
        scroller.scrollTop = -up;
        for (const heading of scroller.querySelectorAll("th")) {
            const box = heading.getBoundingClientRect();
            const top = document.elementFromPoint(box.x + 20, box.y + box.height / 2);
            if (top !== heading) covered.add(heading.textContent);
        }
    }
    return scroller.scrollHeight > scroller.clientHeight ? [...covered] : ["nothing scrolls"];
}"""
BROKEN_WORDS = """() => [...document.querySelectorAll("br + b")].flatMap(mark => {
    const tile = mark.parentElement.getBoundingClientRect(), range = document.createRange();
    return [...mark.textContent.matchAll(/[a-z]+/g)].map(word => {
        range.setStart(mark.firstChild, word.index);
        range.setEnd(mark.firstChild, word.index + word[0].length);
        const [first, ...rest] = range.getClientRects();
        return rest.length || first.right > tile.right ? word[0] : "whole";
    });
})"""


def summarised_talk(turns):
    """The last prompt holds a summary of the earlier turns, all of which are stored."""
    texts = [f"The parcel was scanned at depot {number}." for number in range(turns)]
    talk = []
    for text in texts:
        call = ModelCall(Prompt((Message("user", text),)), Reply("Noted."), "Noted.")
        talk.append(Turn(text, "ana", reply="Noted.", calls=[call], answer=call))
    read = Prompt((Message("user", "\n".join(texts[1:-1])),))
    talk[-1].calls.insert(0, ModelCall(read, Reply("All is well."), "All is well.", True))
    talk[-1].answer.prompt = Prompt((Message("system", "All is well."), *talk[-1].messages))
    stored = [m for text in texts for m in (Message("user", text), Message("assistant", "Noted."))]
    return Transcript(events=talk, looks={"ana": Look(messages=stored)})


@pytest.fixture
def show(chromium):
    def draw(turns, width, view=None):
        panes = drawing.conversation(summarised_talk(turns), ["ana"], scroll=True, view=view)
        page.set_viewport_size({"width": width, "height": 800})
        page.set_content(f'<body style="font-family:sans-serif">{panes._repr_html_()}</body>')
        return page

    with chromium.new_page() as page:
        yield draw


def test_no_bubble_covers_a_heading(show):
    assert show(10, 1280).evaluate(COVERED_HEADINGS) == []


@pytest.mark.parametrize("turns", [9, 40])
@pytest.mark.parametrize("width", [360, 650])  # a window of 900 px leaves an output about 650
def test_no_tile_breaks_a_word(show, turns, width):
    page = show(turns, width, "summary")
    assert set(page.evaluate(BROKEN_WORDS)) == {"whole"}
    assert page.evaluate("document.documentElement.scrollWidth") <= width
