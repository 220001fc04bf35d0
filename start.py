"""Set up Amnesia Lab in .venv, once, and run it.

python3 start.py [JUPYTERLAB OPTIONS]     open your copy of the lessons, in amnesia-lab/
python3 start.py --originals [OPTIONS]    open the repository's own lessons, to contribute
python3 start.py test [PYTEST OPTIONS]    run every test
python3 start.py test --quick             run a sample of every area, in about two minutes
python3 start.py bench [OPTIONS]          run the benchmark
"""

# Any Python must get as far as the version check. So this file has old syntax, types in
# comments, and late imports of the modules that old Pythons lack.
from __future__ import print_function

import ast
import contextlib
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig

OLDEST, NEWEST = (3, 11), (3, 15)
ROOT = os.path.dirname(os.path.realpath(__file__))
VENV = os.path.join(ROOT, ".venv")
SCRIPTS = os.path.join(VENV, "Scripts" if os.name == "nt" else "bin")
PYTHON = os.path.join(SCRIPTS, "python.exe" if os.name == "nt" else "python")
STAMP = os.path.join(VENV, "lab-stamp.json")
STARTED = "started"  # in the stamp, for a part whose install has not ended

# pip's setting: uv's variable for it, and what parts the items of a list there.
UV_SETTINGS = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
    "proxy": ("ALL_PROXY", " "),
}


def main(args):
    # type: (list[str]) -> int
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        sentence = "Amnesia Lab needs Python %d.%d to %d.%d, and this is Python %d.%d."
        sys.exit(sentence % (OLDEST + NEWEST + sys.version_info[:2]))
    if sysconfig.get_platform() == "win-arm64":
        sys.exit(
            "tiktoken and sqlite-vec, which LangChain needs, have no build for this ARM64 Python. "
            "Install the x64 build of Python, which Windows 11 on ARM also runs, and use that."
        )
    if args[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if args and args[0] not in ("test", "bench") and not args[0].startswith("-"):
        sys.exit("start.py has no command %r.\n\n%s" % (args[0], __doc__))
    os.chdir(ROOT)
    for name in ("PYTHONHOME", "PYTHONPATH"):  # they would put other libraries before the pins
        os.environ.pop(name, None)
    os.environ["PATH"] = SCRIPTS + os.pathsep + os.environ.get("PATH", os.defpath)
    develops = args[:1] in (["test"], ["bench"])
    if develops:  # many containers set this, and then every process compiles its imports again
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    prepare(["lab", "tools"] if develops else ["lab"])
    if args[:1] == ["test"]:
        return become(["-m", "pytest"] + pytest_options(args[1:]))
    if args[:1] == ["bench"]:
        return become([os.path.join("tools", "bench.py")] + args[1:])
    return become(["-m", "labsupport.commands.jupyter"] + args)


def pytest_options(args):
    # type: (list[str]) -> list[str]
    """Share out the tests by file, so that a notebook's cells meet one kernel."""
    if {"no:xdist", "-pno:xdist"} & set(args):
        return args
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    interactive = {"-s", "--capture=no", "--pdb", "--trace"} & set(args)
    # One worker more than there are cores fills the time in which a test waits for a server.
    workers = 0 if interactive or cores == 1 else min((cores or 1) + 1, 4)
    return ["-n", str(workers), "--dist", "loadfile"] + args  # the last of an option counts


def become(args):
    # type: (list[str]) -> int
    """Hand over to the environment's Python, with no process in between where that can be."""
    if os.name != "nt":
        os.execv(PYTHON, [PYTHON] + args)
    process = subprocess.Popen([PYTHON] + args)
    while True:
        with contextlib.suppress(KeyboardInterrupt):  # the child gets Ctrl-C too, and decides
            return process.wait()


def prepare(parts):
    # type: (list[str]) -> None
    """Install each part that is missing, half there, or from other pins."""
    import tomllib

    with open("pyproject.toml", "rb") as file:
        project = tomllib.load(file)["project"]
    with open("constraints.txt", "rb") as file:
        pins = hashlib.sha256(file.read() + json.dumps(project).encode()).hexdigest()
    stamp = read_stamp()
    if stamp.get("place") == place() and all(stamp.get(part) == pins for part in parts):
        return
    extras = project["optional-dependencies"]
    tools = [name for name in extras["test"] + extras["lint"] if not name.startswith("uv>")]
    requirements = {"lab": ["-e", "."], "tools": tools}
    with contextlib.closing(take_lock()):
        stamp = usable_environment()
        for part in parts:
            if stamp.get(part) != pins:
                say("Installing the %s into .venv. This happens once." % part)
                again = stamp.get(part) == STARTED
                write_stamp(dict(stamp, **{part: STARTED}))
                install(requirements[part], again)
                link_by_relative_path()
                stamp[part] = pins
                write_stamp(stamp)


def place():
    # type: () -> str
    """An environment breaks when it is moved, or when its Python is removed or replaced."""
    text = "%s on %s" % (VENV, os.path.exists(PYTHON) and os.path.realpath(PYTHON))
    return hashlib.sha256(os.fsencode(text)).hexdigest()  # as bytes, the same in every locale


def read_stamp():
    # type: () -> dict[str, str]
    try:
        with open(STAMP, encoding="utf-8") as file:
            stamp = json.load(file)
        if stamp["version"] == 1:
            return stamp
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError):
        pass
    return {"lab": STARTED}


def write_stamp(stamp):
    # type: (dict[str, str]) -> None
    with open(STAMP + ".part", "w", encoding="utf-8") as file:
        json.dump(dict(stamp, version=1), file)
    os.replace(STAMP + ".part", STAMP)


def take_lock():
    # type: () -> sqlite3.Connection
    """SQLite's is the one lock in the standard library that every system frees after a kill."""
    lock = sqlite3.connect(VENV + ".lock", timeout=1, isolation_level=None)
    told = False
    while True:
        try:
            lock.execute("BEGIN EXCLUSIVE")
            return lock
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        if not told:
            say("Waiting for another start.py, which is installing.")
            told = True


def usable_environment():
    # type: () -> dict[str, str]
    """Keep .venv if it is sound, or else make it anew. Returns its stamp."""
    import venv

    stamp = read_stamp()
    if stamp.get("place") == place() and stamp.get("lab") != STARTED:
        return stamp
    probe = "import pip, sys; assert %r <= sys.version_info[:2] <= %r" % (OLDEST, NEWEST)
    if not stamp and os.path.exists(PYTHON) and not run(["-c", probe]).returncode:
        return {"place": place()}  # the user made it, and may have put more into it
    os.makedirs(VENV, exist_ok=True)
    # The stamp stays while the rest goes, so that an interruption here is noticed too.
    write_stamp({"lab": STARTED})
    for entry in list(os.scandir(VENV)):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path)
        elif entry.path != STAMP:
            os.remove(entry.path)
    venv.create(VENV, symlinks=os.name != "nt")
    if run(["-m", "ensurepip", "--default-pip"]).returncode:
        sys.exit("This Python cannot install pip. On Debian or Ubuntu, install python3-venv.")
    return {"place": place()}


def install(requirements, again):
    # type: (list[str], bool) -> None
    """Install with uv, which is several times faster, and with pip wherever uv fails."""
    pinned = ["-c", "constraints.txt"] + (["--force-reinstall"] if again else []) + requirements
    pip = ["-m", "pip", "install", "--disable-pip-version-check"]
    if not run(pip + ["--only-binary", "uv", "-c", "constraints.txt", "uv"]).returncode:
        options, environment = uv_settings(run(["-m", "pip", "config", "list"]).stdout)
        uv = [PYTHON, "-m", "uv", "pip", "install", "--compile-bytecode", "-p", PYTHON]
        if not subprocess.call(uv + options + pinned, env=dict(environment, **os.environ)):
            return
    say("uv did not work here. Trying pip, which takes a few minutes.")
    if subprocess.call([PYTHON] + pip + pinned):
        sys.exit("The install failed, for the reason above. Run start.py again to retry it.")


def link_by_relative_path():
    # type: () -> None
    """Old Pythons read a .pth file in the locale's encoding, which garbles a folder like José."""
    import pathlib

    for link in pathlib.Path(VENV).glob("[Ll]ib/**/site-packages/*amnesia_lab.pth"):
        link.write_text(os.path.relpath(os.path.dirname(VENV), link.parent), encoding="ascii")


def uv_settings(pip_config):
    # type: (str) -> tuple[list[str], dict[str, str]]
    """uv reads none of pip's settings. Turn `pip config list` into its options and variables."""
    listed = dict(line.split("=", 1) for line in pip_config.splitlines() if "=" in line)
    settings = {}
    for section in ("global.", "install.", ":env:."):  # in pip's order of precedence
        for name, value in listed.items():
            if name.startswith(section):
                settings[name[len(section) :]] = ast.literal_eval(value)
    environment = {
        variable: separator.join(settings[name].split())
        for name, (variable, separator) in UV_SETTINGS.items()
        if settings.get(name)
    }
    # Like pip, look for a pinned release in every index, not only in the first with that name.
    options = ["--index-strategy", "unsafe-first-match"]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        options.append("--no-index")
    return options, environment


def run(args):
    # type: (list[str]) -> subprocess.CompletedProcess[str]
    return subprocess.run([PYTHON] + args, capture_output=True, text=True, errors="replace")


def say(text):
    # type: (str) -> None
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next start finishes the install.")
    except (OSError, UnicodeError, sqlite3.Error) as error:
        sys.exit("Cannot set up the lab in %s: %s" % (ROOT, error))
