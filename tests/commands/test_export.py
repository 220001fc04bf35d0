from urllib.parse import urlsplit

import pytest
from bs4 import BeautifulSoup

from labsupport.commands.export import export
from labsupport.errors import LabError


def test_the_pages_are_linked_and_stand_alone(lab):
    index = export(lab)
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
    assert titles == ["Lesson 00_start_here", "Lesson 03_race", "fix.py", "Help"]
    lesson = pages[lab / "html/notebooks/03_race.html"]
    assert "订单" in lesson.text and lesson.select_one(".jp-OutputArea pre").text.strip() == "4417"
    assert lesson.select('a[href="../snippets/fix.py.html"], a[href="../docs/help.html#two-words"]')
    assert "TAG = '<script>'" in pages[lab / "html/snippets/fix.py.html"].text


@pytest.mark.parametrize("damage", [b"", b"[]", b"{}", b"\xff"])
def test_a_damaged_notebook_is_named(lab, damage):
    (lab / "notebooks/00_start_here.ipynb").write_bytes(damage)
    with pytest.raises(LabError, match="Cannot export .*00_start_here.ipynb"):
        export(lab)
