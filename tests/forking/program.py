"""Turns a fork of the template into the program that a command line names."""

import atexit
import gc
import io
import os
import runpy
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from types import ModuleType


def python_path(environment):
    return [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]


def first_on_path(request):
    first, cwd = request["program"][0], request["cwd"]
    own = cwd if first.startswith("-") else os.path.dirname(first)
    return [os.path.join(cwd, entry) for entry in (own, *python_path(request["environment"]))]


def run(request, streams):
    """Never returns."""
    flags, environment = request["flags"], request["environment"]
    os.chdir(request["cwd"])
    ours = python_path(os.environ)
    sys.path[:] = first_on_path(request) + [entry for entry in sys.path if entry not in ours]
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.dont_write_bytecode = bool({"-B", "-BX"} & {*flags} or os.getenv("PYTHONDONTWRITEBYTECODE"))
    _open_streams(streams, unbuffered=bool("-u" in flags or os.getenv("PYTHONUNBUFFERED")))
    _exit(_exit_code(*request["program"]))


def _open_streams(streams, unbuffered):
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        os.close(streams[number])
        raw = unbuffered and number > 0
        file = open(number, "wb" if number else "rb", 0 if raw else -1, closefd=False)  # noqa: SIM115
        errors = getattr(sys, name).errors
        text = io.TextIOWrapper(file, "utf-8", errors, None, number == 2, write_through=raw)
        setattr(sys, name, text)
        setattr(sys, f"__{name}__", text)


def _exit_code(first, *rest):
    try:
        if first == "-m":
            sys.argv = list(rest)
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        elif first in ("-", "-c"):
            source, *arguments = rest if first == "-c" else (sys.stdin.read(), *rest)
            sys.argv = [first, *arguments]
            main = sys.modules["__main__"] = ModuleType("__main__")
            exec(source, vars(main))
        else:
            sys.argv = [first, *rest]
            runpy.run_path(first, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _exit(code):
    """As Python ends, but without taking the libraries apart, which would copy all their memory."""
    threading._shutdown()
    gc.collect()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)
