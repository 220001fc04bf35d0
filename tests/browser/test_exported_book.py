"""The whole lab's HTML copy, on a phone."""

import os
from pathlib import Path

import pytest

from labsupport.commands import lab_copy
from labsupport.commands.export import export
from labsupport.notebook import exercises

PHONE = {"width": 390, "height": 844}
# A reader can scroll a box sideways, but not the page, and not a box that cuts its content off.
OUT_OF_REACH = """() => {
    document.querySelectorAll("details").forEach(details => details.open = true);
    document.querySelectorAll(".lab-panes").forEach(panes => panes.style.display = "block");
    const faults = [], name = e => `${e.tagName}.${e.className}: ${e.textContent.slice(0, 50)}`;
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
    for (const e of document.querySelectorAll("body, body *")) {
        const style = getComputedStyle(e), scrolls = ["auto", "scroll"].includes(style.overflowX);
        if (e.clientWidth && e.scrollWidth > e.clientWidth + 1 && !scrolls)
            faults.push(`too wide for its box: ${name(e)}`);
        if (e.matches("pre") && style.whiteSpace !== "pre") faults.push(`wrapped: ${name(e)}`);
        if (e.matches("button")) faults.push(`a button with no script: ${name(e)}`);
        const isColumn = e.matches("td") || getComputedStyle(e.parentNode).display === "flex";
        if (isColumn && e.textContent.length > 60 && e.clientWidth && e.clientWidth < 100)
            faults.push(`squeezed: ${name(e)}`);
    }
    return faults;
}"""


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    lab = tmp_path_factory.mktemp("book")
    lab_copy.update(lab)
    assert export(lab)[:-1] == []  # every lesson could be recorded
    return lab / "html"


@pytest.fixture
def phone(chromium):
    with chromium.new_page(viewport=PHONE) as page:
        yield page


def test_nothing_on_any_page_is_out_of_reach_at_390_pixels(book, phone):
    faults = {}
    for file in sorted(book.rglob("*.html")):
        phone.goto(file.as_uri())
        if shots := os.environ.get("LESSON_SHOTS"):
            phone.screenshot(path=Path(shots, f"book-{file.stem}.png"), full_page=True)
        faults[str(file.relative_to(book))] = phone.evaluate(OUT_OF_REACH)[:3]
        text = phone.locator("main").inner_text()
        assert "Run this cell to open" not in text and "this cell opens the inspector" not in text
    assert len(faults) > 80
    assert {page: found for page, found in faults.items() if found} == {}


def test_a_prediction_hints_and_the_solution_open_without_a_kernel(book, phone):
    phone.goto((book / "notebooks/01_new_memory_every_request.html").as_uri())
    [right] = (answer for answer in exercises.load("01").answers if answer.right)
    for label, hidden in [(right.text, "✓ Yes"), ("The solution", "setdefault")]:
        assert hidden not in "".join(phone.locator(".lab-quiz").all_inner_texts())
        phone.locator("summary", has_text=label).click()
        assert hidden in "".join(phone.locator(".lab-quiz").all_inner_texts())
    phone.locator("summary", has_text="Hint 3").click()
    assert phone.locator("details[open] > p").is_visible()
    phone.get_by_role("link", name="Next: 02").first.click()
    assert phone.title() == "02 · Lost on restart"


def test_switching_lesson_00s_memory_changes_the_panes_with_no_script(book, chromium):
    with chromium.new_page(viewport=PHONE, java_script_enabled=False, has_touch=True) as page:
        page.goto((book / "notebooks/00_start_here.html").as_uri())
        recording = page.get_by_role("group", name="MEMORY").first

        def shown(memory):
            assert recording.get_by_role("radio", name=memory, exact=True).is_checked()
            [panes] = recording.locator(".lab-panes:visible").all_inner_texts()
            assert f"MEMORY={memory}" in panes
            if shots := os.environ.get("LESSON_SHOTS"):
                recording.screenshot(path=Path(shots, f"book-00-{memory}.png"))
            return panes

        assert "your order number is 4417" in shown("buffer")
        recording.locator("label", has_text="window").tap()
        assert "your order number is 4417" not in shown("window")
        page.keyboard.press("ArrowRight")
        assert "your order number is 4417" in shown("summary")
