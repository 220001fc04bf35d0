"""`labsupport diagnose`. It imports the checker only when it runs."""

import argparse
import inspect
import sys
import time

from amnesia_check.checks.table import EVERY_CHECK

FAILED = 1
LOG_SECONDS = 10  # between the progress lines of a run that is not in a terminal
_ROUTES = {
    "--new-session": "gives a session's id",
    "--approve": "says yes to an approval",
    "--reject": "says no to one",
}


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "diagnose",
        help="check whether a bot remembers",
        description="Play the model, plant fresh facts, and look for them in the bot's prompts. "
        f"Checks: {', '.join(EVERY_CHECK)}.",
        epilog="Exit 0: no check failed. Exit 1: one did. Exit 2: nothing could be judged.",
    )
    parser.set_defaults(run=_diagnose)
    add = parser.add_argument
    add("bot", help="FILE, FILE:NAME, package.module:NAME or langgraph.json[:GRAPH]")
    add("--all", action="store_true", help="run every check, which is the default")
    add("--tool", action="append", default=[], metavar="NAME[=JSON]", help="let the model call it")
    for flag, verb in (("--only", "run only"), ("--skip", "leave out")):
        add(flag, action="extend", nargs="+", default=[], metavar="CHECK", help=f"{verb} these")
    add("--explore", type=float, default=0, metavar="SECONDS", help="play new scenarios so long")
    add("--seed", type=int, default=0, metavar="N", help="of the generated scenarios (0)")
    add("--replay", metavar="FILE", help="play only this scenario, or those of this JSON report")
    add("--forget", metavar="TEXT", help="the message, or the request, that deletes a session")
    add("--json", action="store_true", help="print the report as JSON")
    add("--html", metavar="FILE", help="also write the report as a page, with each failure drawn")
    add("--turns", type=int, default=30, metavar="N", help="turns that a fact must last (30)")
    add("--context-tokens", type=int, default=128_000, metavar="N", help="of the model (128000)")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for a turn or import (60)")
    add("--python", metavar="PATH", help="the interpreter of the bot's own environment")
    add("--cwd", metavar="FOLDER", help="run the bot here, not in an empty scratch folder")
    add("--hosted", action="store_true", help="give the graph a checkpointer and a store")
    add("--context", metavar="JSON", help="values for the fields of a graph's context")
    add("--request", metavar="'METHOD /PATH BODY'", help="with {session}, {user} and {text} in it")
    for flag, does in _ROUTES.items():
        add(flag, metavar="'METHOD /PATH BODY'", help=f"the request that {does}")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'", help="for --request")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="a setting of the bot's")
    add("--redis-url", metavar="URL", help="the bot's REDIS_URL, in place of a scratch server")
    add("--database-url", metavar="URL", help="the bot's DATABASE_URL, in place of a scratch file")
    add("--allow", action="append", default=[], metavar="HOST:PORT", help="let the bot reach this")


def _diagnose(args: argparse.Namespace, _extra: list[str]) -> int:
    from amnesia_check.checks.report import NothingJudged
    from amnesia_check.checks.run import diagnose

    known = inspect.signature(diagnose).parameters
    options = {name: value for name, value in vars(args).items() if name in known}
    progress = _Progress()
    try:
        report = diagnose(**options, _progress=lambda step: progress.show(f"Checking: {step} ..."))
    except NothingJudged as error:
        report = error.report
    finally:
        progress.show("")
    print(report.to_json() if args.json else report)
    if not report.is_judged:
        raise NothingJudged(report)
    return 0 if report.passed else FAILED


class _Progress:
    def __init__(self) -> None:
        self._logged = time.monotonic()

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{text:60}\r", end="", file=sys.stderr, flush=True)
        elif text and time.monotonic() > self._logged + LOG_SECONDS:
            self._logged = time.monotonic()
            print(text, file=sys.stderr, flush=True)
