"""Runs one server for as long as this process's standard input is open.

A line on it is a signal for the server. Its end means that the parent is gone, perhaps killed,
so the server is killed and its scratch folder removed. It runs as a script, on the standard
library.
"""

import json
import os
import shutil
import subprocess
import sys
import threading


def keep(command: list[str], folder: str, scratch: str, crash_signal: int, account: dict) -> None:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=folder, **account)
    orphaned = threading.Event()

    def listen() -> None:
        while line := os.read(0, 16):
            server.send_signal(int(line))
        orphaned.set()
        server.send_signal(crash_signal)

    threading.Thread(target=listen, daemon=True).start()
    server.wait()
    if orphaned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    keep(*json.loads(sys.argv[1]))
