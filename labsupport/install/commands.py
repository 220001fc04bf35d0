"""`labsupport start`, `reset` and `export`. Each imports its code only when it runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

DEFAULT_FOLDER = "amnesia-lab"


def add_commands(subparsers: _SubParsersAction[ArgumentParser]) -> None:
    start = subparsers.add_parser(
        "start",
        help="copy the lab to a folder and open it in JupyterLab",
        description="Copy the lab to FOLDER and open it. Files that you changed are kept. "
        "Options after FOLDER go on to JupyterLab.",
    )
    start.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        type=Path,
        help=f"default: the lab that you are in, or else ./{DEFAULT_FOLDER}",
    )
    start.set_defaults(run=_start, takes_extra=True)

    reset = subparsers.add_parser(
        "reset",
        help="restore one lesson, and keep your copy beside it",
        description="Restore one lesson of the lab that you are in. Your copy is kept beside it.",
    )
    reset.add_argument("lesson", metavar="LESSON", help="a lesson's number or name, such as 03")
    reset.set_defaults(run=_reset)

    export = subparsers.add_parser(
        "export",
        help="write the lab as linked HTML pages that need no kernel",
        description="Write the lab that you are in as linked HTML pages, in its folder html/.",
    )
    export.set_defaults(run=_export)


def _start(args: Namespace, extra: list[str]) -> int:
    from labsupport.install import copying, jupyter, pins
    from labsupport.install.content import find_lab, is_checkout

    # argparse takes the value of an option that it does not know for the folder.
    folder = args.folder or find_lab(DEFAULT_FOLDER) or Path(DEFAULT_FOLDER)
    folder = folder.expanduser().resolve()
    if not is_checkout(folder):
        for note in copying.update(folder):
            print(note)
    if warning := pins.warning(folder / "constraints.txt"):
        print(warning)
    return jupyter.open_lab(folder, extra)


def _reset(args: Namespace, extra: list[str]) -> int:
    from labsupport.install import copying
    from labsupport.install.content import require_lab

    print(copying.reset(require_lab(DEFAULT_FOLDER), args.lesson))
    return 0


def _export(args: Namespace, extra: list[str]) -> int:
    from labsupport.install.content import require_lab
    from labsupport.install.export import export

    print(f"Open {export(require_lab(DEFAULT_FOLDER)).as_uri()}")
    return 0
