import json
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook

from amnesia_check.errors import LabError
from labsupport.commands.export import export

LESSON = "notebooks/03_race.ipynb"
SETUP = "import labsupport as lab\nmodel = lab.setup()"
SMALL_BOT = "%%bot small\n" + (Path(__file__).parents[1] / "small_bot.py").read_text("utf-8")


def test_the_pages_are_linked_and_stand_alone(lab):
    export(lab)
    index = lab / "html/index.html"
    pages = {p: BeautifulSoup(p.read_bytes(), "html.parser") for p in lab.glob("html/**/*.html")}
    for path, page in pages.items():
        assert not page.select("script, [src]")
        assert "default-src 'none'" in page.select_one("meta[http-equiv]")["content"]
        for link in page.select("[href]"):
            url = urlsplit(link["href"])
            target = (path.parent / url.path).resolve() if url.path else path
            assert target.is_file(), (path, url)
            assert not url.fragment or pages[target].find(id=url.fragment), (path, url)
    assert "url(http" not in (lab / "html/lab.css").read_text("utf-8")

    titles = [link.text for link in pages[index].select("li a")]
    assert titles == ["Lesson 00_start_here", "Lesson 03_race", "fix.py", "Help", "03.py"]
    lesson = pages[lab / "html/notebooks/03_race.html"]
    assert "订单" in lesson.text and lesson.select_one(".jp-OutputArea pre").text.strip() == "4417"
    assert lesson.select('a[href="../snippets/fix.py.html"], a[href="../docs/help.html#two-words"]')
    assert "TAG = '<script>'" in pages[lab / "html/snippets/fix.py.html"].text


@pytest.mark.parametrize("damage", [b"", b"[]", b"{}", b"\xff"])
def test_a_damaged_notebook_is_named(lab, damage):
    (lab / "notebooks/00_start_here.ipynb").write_bytes(damage)
    with pytest.raises(LabError, match="Cannot export .*00_start_here.ipynb"):
        export(lab)


def test_next_leads_through_every_page_and_previous_leads_back(lab):
    export(lab)

    def walk(path, relation):
        while True:
            yield path
            link = BeautifulSoup(path.read_bytes(), "html.parser").select_one(f"a[rel={relation}]")
            if not link:
                return
            path = (path.parent / link["href"]).resolve()

    forth = list(walk(lab / "html/index.html", "next"))
    assert sorted(forth) == sorted(lab.glob("html/**/*.html"))
    assert list(walk(forth[-1], "prev")) == forth[::-1]


def test_a_private_file_is_not_published_and_one_that_was_is_taken_out(lab):
    (lab / "docs/help.md").write_text("# Help\nMy version.")
    for name in ("notebooks/secret.py", "notebooks/keys.txt", "html/notebooks/deleted.txt"):
        (lab / name).parent.mkdir(parents=True, exist_ok=True)
        (lab / name).write_text("hunter2")
    (lab / "html/CNAME").write_text("lab.example.com")
    assert "html/notebooks/deleted.txt" in export(lab)[0]
    published = b"".join(p.read_bytes() for p in (lab / "html").rglob("*") if p.is_file())
    assert b"hunter2" not in published and b"secret.py" not in published
    assert b"My version." in published and b"lab.example.com" in published
    assert (lab / "html-leftovers/notebooks/deleted.txt").read_text() == "hunter2"


def page_of(lab):
    return BeautifulSoup((lab / "html" / LESSON).with_suffix(".html").read_bytes(), "html.parser")


SLIPS = {
    "a field of another tool's": lambda text, code: code.update(collapsed=True),
    "outputs of a text": lambda text, code: text.update(outputs=[], execution_count=None),
    "no count": lambda text, code: code.pop("execution_count"),
    "no metadata": lambda text, code: code.pop("metadata"),
    "a bad id": lambda text, code: code.update(id="my cell!"),
    "a tag twice": lambda text, code: code.update(metadata={"tags": ["a", "a"], "scrolled": 1}),
    "a nameless stream": lambda text, code: code["outputs"][0].pop("name"),
    "a stream's metadata": lambda text, code: code["outputs"][0].update(metadata={}),
    "a bare result": lambda text, code: code["outputs"].append(
        {"output_type": "execute_result", "data": {"text/plain": ["a\n", "b"]}}
    ),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_harmless_slip_in_the_schema_is_exported(lab, slip):
    notebook = json.loads((lab / LESSON).read_bytes())
    SLIPS[slip](*notebook["cells"])
    (lab / LESSON).write_text(json.dumps(notebook))
    export(lab)
    page = page_of(lab)
    assert "订单" in page.text and page.select_one(".jp-OutputArea pre").text.strip() == "4417"


def exported(lab, *cells, **options):
    """What the user is told, and the page of a lesson that has never been run."""
    notebook = new_notebook(cells=[*map(new_code_cell, [SETUP, SMALL_BOT, *cells])])
    nbformat.write(notebook, lab / LESSON)
    return export(lab, **options)[:-1], page_of(lab)


@pytest.mark.parametrize(
    "choices, settings, start",
    [
        ('["a", "<b>b</b>"]}, start={"SHOP": "<b>b</b>"', ["a", "<b>b</b>"], "<b>b</b>"),
        ("range(2, 7, 2)", ["2", "4", "6"], "2"),
        ('True, "SECOND": [1, 2]', ["False", "True"], "True"),
        ('"Bikes"', ["Bikes"], "Bikes"),
    ],
)
def test_each_setting_of_the_first_control_is_recorded(lab, choices, settings, start, monkeypatch):
    monkeypatch.setenv("LAB_STORES", "a setting that an export must not use")
    text = "<script>alert(1)</script><img src=x>"
    call = f'lab.inspector(small, controls={{"SHOP": {choices}}}, script=[{text!r}])'
    notes, page = exported(lab, call)
    assert notes == []
    assert [label.text for label in page.select(".lab-recording > label")] == settings
    assert page.select_one("input[checked] + label").text == start
    for setting, panes in zip(settings, page.select(".lab-panes"), strict=True):
        assert f"SHOP={setting}" in panes.text and f"Customer: {text}" in panes.text
    assert not page.select("script, [src]")


def test_a_name_from_any_cell_is_found_and_each_button_follows_the_script(lab):
    call = 'lab.inspector(small, script=SCRIPT, buttons={"Yes": "I do.", "No": "I do not."})'
    notes, page = exported(lab, 'SCRIPT = ["Hello."]', call, "1 / 0")
    assert notes == []
    yes, no = (each.text for each in page.select("details:has(table)"))
    assert "Then press “Yes”" in yes and "Hello." in yes and "I do." in yes
    assert "I do not." in no and "I do." not in no


def test_a_bot_that_cannot_start_is_recorded_with_its_error(lab):
    _, page = exported(lab, "%%bot small\n1 / 0", 'lab.inspector(small, script=["Hello."])')
    assert "ZeroDivisionError" in page.select(".jp-OutputArea")[-1].text


def test_a_lesson_that_does_not_run_is_named_and_still_gets_its_page(lab):
    notes, page = exported(lab, 'lab.inspector(gone, script=["Hello."])')
    assert notes == [
        f"The page of {LESSON} has no recorded inspector. "
        "Cell 3 raised NameError: name 'gone' is not defined"
    ]
    assert "gone" in page.text


def test_without_recordings_no_cell_runs(lab):
    cell = 'open("ran", "w").close()\nlab.inspector(small, script=["Hello."])'
    exported(lab, cell, recordings=False)
    assert not (lab / "notebooks/ran").exists()
    exported(lab, cell)
    assert (lab / "notebooks/ran").exists()
