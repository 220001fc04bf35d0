"""Write a lab as linked HTML pages that need no kernel and load nothing from the network."""

import posixpath
import re
import shutil
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import nbformat
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from labsupport.content import lab_files
from labsupport.errors import LabError

_SECTIONS = {
    "Lessons": "notebooks",
    "Incidents": "notebooks/incidents",
    "Snippets": "snippets",
    "Manual": "docs",
}
_POLICY = "default-src 'none'; img-src 'self' file: data:; style-src 'self' file: 'unsafe-inline'"
_STYLE = "main, nav { max-width: 70rem; margin: auto } nav { font-family: sans-serif }"


def export(lab: Path) -> Path:
    """Write the pages to the lab's folder html/, and return the first."""
    files, out = lab_files(lab), lab / "html"
    pages = {name: _page_name(name) for name in files}
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    titles: dict[str, str] = {}

    def write(name: str, page: str, notebook: nbformat.NotebookNode) -> None:
        notebook.metadata = {"language_info": {"name": "python"}}  # without widget state
        soup = BeautifulSoup(exporter.from_notebook_node(notebook)[0], "html.parser")
        heading = soup.select_one(".jp-MarkdownCell h1")
        titles[name] = heading.get_text().rstrip("¶") if heading else Path(name).name
        style = "".join(tag.extract().get_text() for tag in soup.select("head style"))
        _relink(soup, name, pages)
        _frame(soup, titles[name], up="../" * name.count("/"))
        (out / page).write_text(str(soup), encoding="utf-8")
        (out / "lab.css").write_text(style + _STYLE, encoding="utf-8")

    for name, path in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if pages[name] == name:
            shutil.copyfile(path, out / name)
        else:
            write(name, pages[name], _as_notebook(path))
    contents = ["# Amnesia Lab"]
    for section, folder in _SECTIONS.items():
        names = [name for name in titles if posixpath.dirname(name) == folder]
        contents += [f"\n## {section}", *(f"- [{titles[name]}]({quote(name)})" for name in names)]
    write("index.md", "index.html", new_notebook(cells=[new_markdown_cell("\n".join(contents))]))
    return out / "index.html"


def _page_name(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    return {".ipynb": f"{stem}.html", ".md": f"{stem}.html", ".py": f"{name}.html"}.get(
        suffix, name
    )


def _as_notebook(path: Path) -> nbformat.NotebookNode:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix == ".ipynb":
            notebook = nbformat.reads(text, as_version=4)
            nbformat.validate(notebook)
            return notebook
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise LabError(f"Cannot export {path}: {str(error).splitlines()[0]}") from None
    return new_notebook(
        cells=[(new_code_cell if path.suffix == ".py" else new_markdown_cell)(text)]
    )


def _relink(soup: BeautifulSoup, name: str, pages: dict[str, str]) -> None:
    here = posixpath.dirname(name)
    for link in soup.select("a[href]"):
        url = urlsplit(str(link["href"]))
        if url.scheme or url.netloc or not url.path:
            continue
        target = posixpath.normpath(posixpath.join(here, unquote(url.path)))
        page = pages.get(target) or pages.get(f"{target}/README.md")
        if page := page or ("index.html" if target in _SECTIONS.values() else None):
            relative = quote(posixpath.relpath(f"/{page}", f"/{here}"))
            link["href"] = f"{relative}#{url.fragment}" if url.fragment else relative
        else:
            link.unwrap()  # it leads to a part of the repository that is not exported
    # Markdown files link to headings by GitHub's spelling of them, notebooks by Jupyter's.
    for heading in soup.select("h1[id], h2[id], h3[id], h4[id]"):
        anchor = re.sub(r"[^\w -]", "", heading.get_text().lower()).replace(" ", "-")
        if anchor != heading["id"]:
            heading.insert(0, soup.new_tag("span", id=anchor))


def _frame(soup: BeautifulSoup, title: str, up: str) -> None:
    assert soup.head and soup.body and soup.title
    for script in soup.select("script"):
        script.decompose()
    soup.title.string = title
    head = f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    head += f'<link rel="stylesheet" href="{up}lab.css">'
    soup.head.append(BeautifulSoup(head, "html.parser"))
    nav = f'<nav><a href="{up}index.html">Contents</a></nav>'
    soup.body.insert(0, BeautifulSoup(nav, "html.parser"))
