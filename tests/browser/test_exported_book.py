"""The whole lab's HTML copy, on a phone."""

import os
from pathlib import Path

import pytest

from labsupport.commands import lab_copy
from labsupport.commands.export import export
from labsupport.notebook import exercises

# A reader can scroll a box sideways, but not the page, and not a box that cuts its content off.
OUT_OF_REACH = """() => {
    document.querySelectorAll("details").forEach(details => details.open = true);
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
    export(lab)
    return lab / "html"


@pytest.fixture
def phone(chromium):
    with chromium.new_page(viewport={"width": 390, "height": 844}) as page:
        yield page


def test_nothing_on_any_page_is_out_of_reach_at_390_pixels(book, phone):
    faults = {}
    for file in sorted(book.rglob("*.html")):
        phone.goto(file.as_uri())
        if shots := os.environ.get("LESSON_SHOTS"):
            phone.screenshot(path=Path(shots, f"book-{file.stem}.png"), full_page=True)
        faults[str(file.relative_to(book))] = phone.evaluate(OUT_OF_REACH)[:3]
        assert "Run this cell to open" not in phone.locator("main").inner_text()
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
