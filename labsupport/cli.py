"""The `labsupport` command. It imports what a command needs only when that command runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from amnesia_check.errors import LabError
from labsupport import __version__, content
from labsupport.commands import audit, copy_snippet, diagnose, lab_commands

NO_VERDICT, INTERRUPTED, READER_LEFT = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
    parser = argparse.ArgumentParser(
        prog="labsupport", description="Amnesia Lab: why a chatbot forgets, and whether yours does."
    )
    parser.add_argument("--version", action="version", version=f"labsupport {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    diagnose.add_command(commands)
    audit.add_command(commands)
    copy_snippet.add_command(commands)
    lab_commands.add_commands(commands)
    args, extra = parser.parse_known_args(argv)
    if extra and not getattr(args, "takes_extra", False):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        with content.explaining_light_install(f"`labsupport {args.command}`"):
            try:
                return args.run(args, extra)
            finally:
                sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except LabError as error:
        print(f"labsupport: {error}", file=sys.stderr)
        return NO_VERDICT
    except KeyboardInterrupt:
        print("labsupport: interrupted.", file=sys.stderr)
        return INTERRUPTED
