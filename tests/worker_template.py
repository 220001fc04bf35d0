"""A process that imports libraries and forks workers, for forked_workers.py. It holds no bot."""

import json
import os
import runpy
import signal
import socket
import sys
from pathlib import Path

BOOT = Path(sys.argv[1])
preload = runpy.run_path(str(BOOT.with_name("loading.py")))["preload"]


def become_worker(environment, streams, status):
    os.setsid()
    os.write(status, b"%d\n" % os.getpid())
    os.close(status)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_path(str(BOOT), run_name="__main__")


def watch_over_worker(environment, streams, status):
    """Only a parent learns the exit code, and the template cannot stop to wait for one."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not os.fork():
        become_worker(environment, streams, status)
    for stream in streams:
        os.close(stream)
    os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.wait()[1]))


def serve(requests):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, pipes, *_ = socket.recv_fds(requests, 1 << 20, 4)
        if not request:
            return
        if not pipes:
            preload(json.loads(request))
        elif not os.fork():
            try:
                requests.detach()
                watch_over_worker(json.loads(request), pipes[:3], pipes[3])
            finally:
                os._exit(0)
        for pipe in pipes:
            os.close(pipe)


serve(socket.socket(fileno=0))
