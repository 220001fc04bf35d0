"""Mark a result as old once the `%%bot` cell or a file that it came from has changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from html import escape
from pathlib import Path

from IPython.display import display

from amnesia_check.markup import GREY, Page, banner

Mark = Callable[[str], None]  # is told what has changed
_waiting: dict[Mark, str | None] = {}
_files: dict[Mark, dict[Path, bytes | None]] = {}  # as they were when the result was made


def when_changed(bot_name: str | None, mark: Mark) -> None:
    """Call `mark` at the next change of this bot, or of any bot for None."""
    _waiting[mark] = bot_name


def bot_changed(name: str) -> None:
    for mark in [mark for mark, watched in _waiting.items() if watched in (name, None)]:
        del _waiting[mark]
        _files.pop(mark, None)
        mark(f"the cell %%bot {name}")


def look_at_files(_cell: object) -> None:
    """IPython calls this after each cell, since any cell may have written a file."""
    for mark, files in list(_files.items()):
        if changed := [file.name for file, was in files.items() if _content(file) != was]:
            del _files[mark], _waiting[mark]
            mark(" and ".join(changed))


def _content(file: Path) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes().strip()
    return None


def notice(changed: str, remedy: str) -> str:
    text = f"It is from before you changed {changed}. {remedy}"
    return banner(f"<b>This result is old.</b> {escape(text)}", GREY)


def show(page: Page, bot_name: str, files: Iterable[Path] = ()) -> None:
    """Display a page, which is marked where it stands when the bot or one of `files` changes."""
    shown = display(page, display_id=True)

    def mark(changed: str) -> None:
        html = notice(changed, "Run this cell again.")
        html += f'<div style="opacity:0.55">{page.html}</div>'
        shown.update(Page(html, f"This result is old.\n{page.text}"))

    if shown:  # there is none outside IPython
        when_changed(bot_name, mark)
        _files[mark] = {file: _content(file) for file in files}
