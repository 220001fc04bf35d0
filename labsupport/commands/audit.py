"""`labsupport audit`. It imports the readers and their drivers only when it runs."""

import argparse
import os

FOUND = 1


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "audit",
        help="find lost turns and damaged threads in a bot's database",
        description="Read LangGraph checkpoints or LangChain histories, and name the threads that "
        "are damaged. It only reads, and needs none of the bot's code.",
        epilog="Exit 0: no finding. Exit 1: a finding. Exit 2: the store could not be read.",
    )
    parser.set_defaults(run=_audit)
    add = parser.add_argument
    where = "a SQLite file, or a sqlite:///, postgresql:// or redis:// URL"
    add("url", metavar="URL", nargs="?", help=f"{where}; with a password, set AUDIT_URL instead")
    add("--thread", metavar="ID", help="tell this thread's story")
    add("--show-text", action="store_true", help="print what was said, and what was lost")
    add("--json", action="store_true", help="print the report as JSON")


def _audit(args: argparse.Namespace, _extra: list[str]) -> int:
    from amnesia_check.audit.run import audit

    url = os.environ.get("AUDIT_URL", "") if args.url is None else args.url
    report = audit(url, args.thread, show_text=args.show_text)
    print(report.to_json() if args.json else report)
    return 0 if report.passed else FOUND
