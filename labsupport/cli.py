"""The `labsupport` command. It imports what a command needs only when that command runs."""

import argparse
import io
import sys
from collections.abc import Sequence

from labsupport import __version__
from labsupport.errors import LabError
from labsupport.install.commands import add_commands

FAILED, NO_VERDICT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
    parser = argparse.ArgumentParser(
        prog="labsupport", description="Amnesia Lab: why a chatbot forgets, and whether yours does."
    )
    parser.add_argument("--version", action="version", version=f"labsupport {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _add_diagnose(commands)
    add_commands(commands)
    args, extra = parser.parse_known_args(argv)
    if extra and not getattr(args, "takes_extra", False):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        return args.run(args, extra)
    except LabError as error:
        print(f"labsupport: {error}", file=sys.stderr)
        return NO_VERDICT
    except KeyboardInterrupt:
        print("labsupport: interrupted.", file=sys.stderr)
        return INTERRUPTED


def _add_diagnose(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "diagnose",
        help="check whether a bot remembers",
        description="Play the model, plant fresh facts, and look for them in the bot's prompts. "
        "Checks: recall, isolation, restart, replicas, concurrency, retention, duplication, "
        "structure.",
        epilog="Exit 0: no check failed. Exit 1: one did. Exit 2: no verdict.",
    )
    parser.set_defaults(run=_diagnose)
    add = parser.add_argument
    add("bot", help="FILE with chat(session_id, text), FILE:NAME or package.module:NAME")
    for flag, verb in (("--only", "run only"), ("--skip", "leave out")):
        add(flag, action="extend", nargs="+", default=[], metavar="CHECK", help=f"{verb} these")
    add("--json", action="store_true", help="print the report as JSON")
    add("--turns", type=int, default=30, metavar="N", help="turns that a fact must last (30)")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for a turn or import (60)")
    add("--python", metavar="PATH", help="the interpreter of the bot's own environment")
    add("--cwd", metavar="FOLDER", help="run the bot here, not in an empty scratch folder")
    add("--redis-url", metavar="URL", help="the bot's REDIS_URL, in place of a scratch server")
    add("--database-url", metavar="URL", help="the bot's DATABASE_URL, in place of a scratch file")
    add("--allow", action="append", default=[], metavar="HOST:PORT", help="let the bot reach this")


def _diagnose(args: argparse.Namespace, _extra: list[str]) -> int:
    from labsupport.checks import Plan, examine, select

    names = "turns", "timeout", "python", "cwd", "redis_url", "database_url", "allow"
    options = {name: getattr(args, name) for name in names}
    plan = Plan(args.bot, select(args.only, args.skip), **options)
    try:
        report = examine(plan, progress=lambda step: _show_progress(f"Checking: {step} ..."))
    finally:
        _show_progress("")
    print(report.to_json() if args.json else report)
    return 0 if report.passed else FAILED


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:40}\r", end="", file=sys.stderr, flush=True)
