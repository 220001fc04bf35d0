"""`labsupport start`, `reset` and `export`. Each imports its code only when it runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amnesia_check.errors import LabError
from labsupport import content


def add_commands(subparsers: _SubParsersAction[ArgumentParser]) -> None:
    start = subparsers.add_parser(
        "start",
        help="copy the lab to a folder and open it in JupyterLab",
        description="Copy the lab to FOLDER and open it. Files that you changed are kept. "
        "Other options, written as --name or --name=value, go on to JupyterLab.",
    )
    start.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        type=Path,
        help=f"default: the lab that you are in, or else ./{content.DEFAULT_FOLDER}",
    )
    start.add_argument(
        "--originals", action="store_true", help="in a clone, open its own lessons and not a copy"
    )
    start.add_argument(
        "--copy-only", action="store_true", help="start no JupyterLab, as when a hub runs one"
    )
    start.add_argument("--port", type=int, help="default: a free one")
    start.set_defaults(run=_start, takes_extra=True)

    reset = subparsers.add_parser(
        "reset",
        help="restore one lesson, and keep your copy beside it",
        description="Restore one lesson of the lab that you are in. Save it first: the saved file "
        "is kept beside the original, and edits that are only in the browser are not.",
    )
    reset.add_argument("lesson", metavar="LESSON", help="a lesson's number or name, such as 03")
    reset.set_defaults(run=_reset)

    export = subparsers.add_parser(
        "export",
        help="write the lab as linked HTML pages that need no kernel",
        description="Write the lab that you are in as linked HTML pages, in its folder html/. "
        "Each inspector's script is played for each setting of its first control, and recorded.",
    )
    export.add_argument(
        "--no-recordings", action="store_true", help="run no cell, and leave the inspectors out"
    )
    export.set_defaults(run=_export)


def _require_lessons(args: Namespace) -> None:
    if content.is_light():
        raise content.needs_whole_lab(f"`labsupport {args.command}`", "lessons")


def _start(args: Namespace, extra: list[str]) -> int:
    _require_lessons(args)
    from labsupport.commands import jupyter, lab_copy, pins

    jupyter.refuse_parted_values(extra)
    lab = (args.folder or content.find_lab() or Path(content.DEFAULT_FOLDER)).expanduser().resolve()
    if args.originals:
        lab = content.clone_of(lab) or lab
        if not content.is_checkout(lab):
            raise LabError(f"--originals opens a clone of the lab, and {lab} is none.")
    elif content.is_checkout(lab) and not args.folder:
        lab /= content.DEFAULT_FOLDER
    with _explained(f"copy the lab to {lab}"):
        notes = lab_copy.prepare(lab)
    for note in filter(None, [*notes, pins.warning(content.SOURCE / "constraints.txt")]):
        print(note, flush=True)
    if args.copy_only:
        jupyter.trust_originals(lab)
        print(f"Open {lab / jupyter.FIRST_LESSON}")
        return 0
    return jupyter.open_lab(lab, extra if args.port is None else [f"--port={args.port}", *extra])


def _reset(args: Namespace, extra: list[str]) -> int:
    _require_lessons(args)
    from labsupport.commands import lab_copy

    with _explained("restore the lesson"):
        print(lab_copy.reset(content.learners_lab(), args.lesson))
    return 0


def _export(args: Namespace, extra: list[str]) -> int:
    _require_lessons(args)
    lab = content.learners_lab()
    from labsupport.commands.export import export

    with _explained("export the lab"):
        if not args.no_recordings:
            print("Recording the inspectors, which takes some minutes.", flush=True)
        print("\n".join(export(lab, recordings=not args.no_recordings)))
    return 0


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(f"Cannot {action}: {error}") from None
