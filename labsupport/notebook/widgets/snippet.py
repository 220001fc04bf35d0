"""Show a file of snippets/ as it is on disk, so that a lesson cannot drift from it."""

from html import escape

from amnesia_check.markup import BLUE, Page, banner, folded, pre, prose
from labsupport.notebook.folder import lab_folder
from labsupport.snippet_files import read_all, with_imports

FOLD_OVER_LINES = 90
# The clipboard API is missing on pages served over plain HTTP, hence the older command.
_COPY = (
    "const code = this.parentNode.querySelector('pre'), done = () => this.textContent = 'Copied';"
    "if (navigator.clipboard) navigator.clipboard.writeText(code.textContent).then(done);"
    "else { code.parentNode.open = true; getSelection().selectAllChildren(code);"
    "if (document.execCommand('copy')) done(); }"
)


def snippet(name: str) -> Page:
    """The file `snippets/NAME`, with a button that copies it, and the others that it needs."""
    shown, *others = with_imports(name, read_all(lab_folder()))
    file, lines = f"{shown.name}.py", shown.source.count("\n")
    code = folded(f"snippets/{file} ({lines} lines)", pre(shown.source), lines <= FOLD_OVER_LINES)
    if not others:
        return Page(_with_button(f"Copy {file}", code), f"snippets/{file}")
    names = ", ".join(f"`{name}.py`" for name in sorted(other.name for other in others))
    note = (
        f"`{file}` does not run alone. It needs {names}. To copy them all as a package, open a "
        "terminal in JupyterLab, go to your project, and run this with a folder of your choice."
    )
    command = f"labsupport copy {shown.name} src/shop/memory"
    html = banner(f"<p>{prose(note)}</p>{_with_button('Copy the command', pre(command))}", BLUE)
    html += _with_button(f"Copy only {file}", code)
    return Page(html, f"snippets/{file}\n{note}\n{command}")


def _with_button(label: str, html: str) -> str:
    button = f'<button class="jupyter-button" onclick="{_COPY}">{escape(label)}</button>'
    return f"<div>{button}{html}</div>"
