"""Turn notebooks into pages that link to each other."""

import posixpath
import re
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup
from nbconvert import HTMLExporter
from nbformat import NotebookNode

_POLICY = "default-src 'none'; img-src 'self' file: data:; style-src 'self' file: 'unsafe-inline'"
_STYLE = Path(__file__).with_name("export.css")


class Book:
    def __init__(self, pages: dict[str, str], sections: set[str]) -> None:
        """`pages` maps each file's name to that of its page. `sections` are folders."""
        self.titles: dict[str, str] = {}
        self._pages, self._sections = pages, sections
        self._soups: dict[str, BeautifulSoup] = {}
        self._exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
        self._jupyter_style = ""

    def add(self, name: str, notebook: NotebookNode, first: bool = False) -> None:
        soup = BeautifulSoup(self._exporter.from_notebook_node(notebook)[0], "html.parser")
        heading = soup.select_one(".jp-MarkdownCell h1")
        self.titles[name] = heading.get_text().rstrip("¶") if heading else Path(name).name
        self._jupyter_style = "".join(tag.extract().get_text() for tag in soup.select("head style"))
        for needs_a_script in soup.select("script, button[onclick]"):
            needs_a_script.decompose()
        for table in soup.select("table"):
            table.wrap(soup.new_tag("div", attrs={"class": "lab-scroll"}))
        self._relink(soup, name)
        self._soups = {name: soup} | self._soups if first else self._soups | {name: soup}

    def files(self) -> dict[str, bytes]:
        order = ["", *self._soups, ""]
        files = {"lab.css": self._jupyter_style + _STYLE.read_text("utf-8")}
        for previous, name, following in zip(order, order[1:], order[2:], strict=False):
            files[self._pages[name]] = self._framed(name, previous, following)
        return {name: text.encode() for name, text in files.items()}

    def _relink(self, soup: BeautifulSoup, name: str) -> None:
        for link in soup.select("a[href]"):
            url = urlsplit(str(link["href"]))
            if url.scheme or url.netloc or not url.path:
                continue
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(url.path)))
            page = self._pages.get(target) or self._pages.get(f"{target}/README.md")
            if page := page or ("index.html" if target in self._sections else None):
                link["href"] = _link(name, page) + f"#{url.fragment}" * bool(url.fragment)
            else:
                link.unwrap()  # it leads to a part of the repository that is not exported
        # Markdown files link to headings by GitHub's spelling of them, notebooks by Jupyter's.
        for heading in soup.select("h1[id], h2[id], h3[id], h4[id]"):
            anchor = re.sub(r"[^\w -]", "", heading.get_text().lower()).replace(" ", "-")
            if anchor != heading["id"]:
                heading.insert(0, soup.new_tag("span", id=anchor))

    def _framed(self, name: str, previous: str, following: str) -> str:
        def link(to: str, relation: str, label: str) -> str:
            if not to:
                return "<span></span>"
            title = escape(self.titles[to])
            return f'<a rel="{relation}" href="{_link(name, self._pages[to])}">{label}: {title}</a>'

        soup = self._soups[name]
        assert soup.head and soup.body and soup.title
        soup.title.string = self.titles[name]
        head = f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        head += f'<link rel="stylesheet" href="{_link(name, "lab.css")}">'
        soup.head.append(BeautifulSoup(head, "html.parser"))
        contents = f'<a href="{_link(name, "index.html")}">Contents</a>'
        nav = link(previous, "prev", "Previous") + contents + link(following, "next", "Next")
        soup.body.insert(0, BeautifulSoup(f"<nav>{nav}</nav>", "html.parser"))
        soup.body.append(BeautifulSoup(f"<nav>{nav}</nav>", "html.parser"))
        return str(soup)


def _link(name: str, page: str) -> str:
    return quote(posixpath.relpath(f"/{page}", f"/{posixpath.dirname(name)}"))
