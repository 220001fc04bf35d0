"""The benchmarks that need JupyterLab or its kernels."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import nbformat
import psutil
from jupyter_client.manager import start_new_kernel

from refresh_notebooks import NOTEBOOKS

Pair = tuple[float, float]
# What a learner who has also played with each lesson's first inspector leaves running.
USE_THE_INSPECTOR = """
from labsupport.notebook.widgets.inspector import Inspector
for panel in [shown for shown in Out.values() if isinstance(shown, Inspector)][:1]:
    panel.say("Hello.")
"""


def family(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def seconds_to_answer(command: list[str], folder: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--no-browser", "--allow-root", f"--port={port}"]
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/api").close()
                    return time.perf_counter() - began
                time.sleep(0.02)  # a port has no event to wait on
            raise SystemExit(f"{' '.join(command)} exited with code {server.returncode}")
        finally:
            with suppress(psutil.Error):
                for process in family(server.pid):
                    process.kill()


def starts(rounds: int) -> tuple[Pair, list[Pair]]:
    """The first and later starts of a clone of the last commit, each beside `jupyter lab`."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "lab")
        subprocess.run(["git", "clone", "--quiet", NOTEBOOKS.parent, clone], check=True)
        scripts = clone / ".venv" / ("Scripts" if os.name == "nt" else "bin")
        commands = [sys.executable, "start.py"], [str(scripts / "jupyter"), "lab"]
        pairs = [
            (seconds_to_answer(commands[0], clone), seconds_to_answer(commands[1], clone))
            for _ in range(1 + rounds)
        ]
    return pairs[0], pairs[1:]


def megabytes(pid: int) -> float:
    """Where the system can tell, a page that processes share counts once."""
    usages = [process.memory_full_info() for process in family(pid)]
    return sum(getattr(usage, "pss", usage.rss) for usage in usages) / 1e6


def memory() -> Iterator[str]:
    """Run every lesson in a kernel of its own, and leave them all open."""
    pids, at_the_end = {}, {}
    with ExitStack() as kernels:
        for file in sorted(NOTEBOOKS.glob("*.ipynb")):
            manager, client = start_new_kernel(cwd=NOTEBOOKS, stderr=subprocess.DEVNULL)
            kernels.callback(manager.shutdown_kernel)
            cells = [c.source for c in nbformat.read(file, 4).cells if c.cell_type == "code"]
            for code in [*cells, USE_THE_INSPECTOR]:
                reply = client.execute_interactive(code, output_hook=lambda _: None)
                assert reply["content"]["status"] == "ok", reply["content"]
            pids[file.stem] = getattr(manager.provisioner, "pid", 0)
            at_the_end[file.stem] = sum(map(megabytes, pids.values()))
        for name, pid in pids.items():
            yield f"{name:<40}{megabytes(pid):6.0f} MB in {len(family(pid))} processes"
        yield f"{'All lessons open, at the most':<40}{max(at_the_end.values()):6.0f} MB"
