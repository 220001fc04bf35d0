"""`labsupport audit`. It imports the readers and their drivers only when it runs."""

import argparse
import os
from pathlib import Path

from amnesia_check.errors import LabError

FOUND = 1
DRAWN = 10  # threads with a finding, on the page


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "audit",
        help="find lost turns and damaged threads in a bot's database",
        description="Read LangGraph checkpoints or LangChain histories, and name the threads that "
        "are damaged. It only reads, and needs none of the bot's code.",
        epilog="Exit 0: no finding. Exit 1: a finding. Exit 2: the store could not be read, or "
        "there is no finding and some of its threads could not be read.",
    )
    parser.set_defaults(run=_audit)
    add = parser.add_argument
    where = "a SQLite file, or a sqlite:///, postgresql://, redis:// or mongodb:// URL"
    add("url", metavar="URL", nargs="?", help=f"{where}; with a password, set AUDIT_URL instead")
    add("--thread", metavar="ID", help="tell this thread's story")
    add("--show-text", action="store_true", help="print what was said, and the calls' arguments")
    add("--since", metavar="TIME", help="read only threads that changed since: 26h, or 2026-03-02")
    add("--paused-for", default="1d", metavar="TIME", help="when a pause becomes a finding (1d)")
    add("--may-repeat", action="append", default=[], metavar="TOOL", help="it may run twice")
    add("--json", action="store_true", help="print the report as JSON")
    add("--html", metavar="FILE", help="also write the report as a page, with threads drawn")


def _audit(args: argparse.Namespace, _extra: list[str]) -> int:
    from amnesia_check.audit.run import audit

    if args.html is not None:
        from amnesia_check.checks import page

        page.require_writable(args.html)
    report = audit(
        os.environ.get("AUDIT_URL", "") if args.url is None else args.url,
        args.thread,
        show_text=args.show_text,
        since=args.since,
        paused_for=args.paused_for,
        may_repeat=args.may_repeat,
        _stories=DRAWN * bool(args.html),
    )
    try:
        print(report.to_json() if args.json else report)
    finally:  # a reader who has left still gets the page, and a page that fails costs no report
        if args.html:
            title = "<title>Audit</title><h1>Which threads are damaged?</h1>"
            _write(args.html, f"{page._HEAD}\n{title}\n{report._repr_html_()}\n</html>\n")
    if not report.passed and not report.findings:
        raise LabError("Some threads could not be read, so this is no pass.")
    return 0 if report.passed else FOUND


def _write(file: str, html: str) -> None:
    try:
        Path(file).write_text(html, "utf-8", "replace")
    except OSError as error:
        raise LabError(f"--html: cannot write {file}: {error.strerror}") from None
