"""Show a file of snippets/ as it is on disk, so that a lesson cannot drift from it."""

from html import escape

from labsupport.errors import LabError
from labsupport.markup import Page, folded, pre
from labsupport.notebook.folder import lab_folder

FOLD_OVER_LINES = 60
# The clipboard API is missing on pages served over plain HTTP, hence the older command.
_COPY = (
    "const code = this.parentNode.querySelector('pre'), done = () => this.textContent = 'Copied';"
    "if (navigator.clipboard) navigator.clipboard.writeText(code.textContent).then(done);"
    "else { code.parentNode.open = true; getSelection().selectAllChildren(code);"
    "if (document.execCommand('copy')) done(); }"
)


def snippet(name: str) -> Page:
    """The file `snippets/NAME`, with a button that copies it."""
    files = {file.name: file for file in sorted((lab_folder() / "snippets").glob("*.py"))}
    if name not in files:
        raise LabError(f"There is no snippet {name!r}. There are: {', '.join(files)}.")
    source = files[name].read_text(encoding="utf-8-sig")
    lines = source.count("\n")
    copy = f'<button class="jupyter-button" onclick="{_COPY}">Copy {escape(name)}</button>'
    code = folded(f"snippets/{name} ({lines} lines)", pre(source), lines <= FOLD_OVER_LINES)
    return Page(f"<div>{copy}{code}</div>", f"snippets/{name}")
