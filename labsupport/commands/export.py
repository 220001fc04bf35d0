"""Write a lab as a book of HTML pages that need no kernel and load nothing from the network."""

import os
import posixpath
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbformat.v4 import new_markdown_cell, new_notebook

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.commands.export_cells import without_widgets
from labsupport.commands.export_pages import Book
from labsupport.commands.export_reading import as_notebook
from labsupport.commands.export_recordings import record
from labsupport.commands.lab_copy import write, write_beside
from labsupport.commands.released_files import originals_for

_SECTIONS = {
    "Overview": "",
    "Lessons": "notebooks",
    "Incidents": "notebooks/incidents",
    "Snippets": "snippets",
    "Manual": "docs",
    "Solutions": "notebooks/solutions",
}
LEFTOVERS = "html-leftovers"


def export(lab: Path, recordings: bool = True) -> list[str]:
    """Write the pages to the lab's folder html/. Returns what the user should be told."""
    # A learner's own files may be private, so only the names of the originals are taken.
    names = sorted((n for n in originals_for(lab) if (lab / n).is_file()), key=_reading_order)
    pages = {name: _page_name(name) for name in names}
    book = Book(pages | {"index.md": "index.html"}, set(_SECTIONS.values()))
    notebooks = {name: as_notebook(lab / name) for name in names if pages[name] != name}
    notes = []

    def recorded(name: str) -> list[tuple[int, str]]:
        try:
            return record(notebooks[name], (lab / name).parent) if recordings else []
        except (LabError, TimeoutError) as error:
            notes.append(f"The page of {name} has no recorded inspector. {error}")
            return []

    # The exercises are found from the working folder. Each lesson that plays holds several bots.
    with chdir(lab), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for name, panes in zip(notebooks, pool.map(recorded, notebooks), strict=True):
            book.add(name, without_widgets(notebooks[name], panes))
    book.add("index.md", _contents(book.titles), first=True)
    files = {name: (lab / name).read_bytes() for name in names if pages[name] == name}
    files |= book.files()
    for name, data in files.items():
        write(lab / "html" / name, data)
    notes += _move_leftovers(lab, set(files))
    return [*notes, f"Open {(lab / 'html/index.html').as_uri()}"]


def _reading_order(name: str) -> tuple[int, bool, str]:
    folders, (folder, file) = list(_SECTIONS.values()), posixpath.split(name)
    return folders.index(folder) if folder in folders else len(folders), file != "README.md", name


def _page_name(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    pages = {".ipynb": f"{stem}.html", ".md": f"{stem}.html", ".py": f"{name}.html"}
    return pages.get(suffix, name)


def _contents(titles: dict[str, str]) -> nbformat.NotebookNode:
    lines = ["# Amnesia Lab: contents"]
    for section, folder in _SECTIONS.items():
        if names := [name for name in titles if posixpath.dirname(name) == folder]:
            lines += [f"\n## {section}", *(f"- [{titles[name]}]({quote(name)})" for name in names)]
    return new_notebook(cells=[new_markdown_cell("\n".join(lines))])


def _move_leftovers(lab: Path, written: set[str]) -> list[str]:
    """An earlier export may have published a private file. It may also be the only copy."""
    out, moved = lab / "html", []
    for path in sorted(path for folder in content.FOLDERS for path in (out / folder).rglob("*")):
        name = path.relative_to(out).as_posix()
        if path.is_file() and name not in written:
            kept = lab / LEFTOVERS / name
            if kept.exists():
                write_beside(kept, "more", path.read_bytes())
            else:
                write(kept, path.read_bytes())
            path.unlink()
            moved.append(f"Moved html/{name} to {LEFTOVERS}/, since it is not a part of the lab.")
    return moved
