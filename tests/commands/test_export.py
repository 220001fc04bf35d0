from urllib.parse import urlsplit

import pytest
from bs4 import BeautifulSoup

from amnesia_check.errors import LabError
from labsupport.commands.export import export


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
