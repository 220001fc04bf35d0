"""A process that imports libraries, and forks the programs that forking_popen.py asks for.

It holds no bot. It ends with its standard input, and takes its forks along.
"""

import gc
import marshal
import os
import re
import runpy
import selectors
import signal
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import program

BOT_LIBRARIES = Path(__file__).parents[2] / "tools" / "bot_libraries.py"
KERNEL_LIBRARIES = "anywidget ipykernel.debugger ipykernel.kernelapp ipywidgets nbformat"
# Python or a library reads these as it starts, so a fork cannot have other values.
READ_AT_THE_START = re.compile(
    r"PYTHON(?!PATH|UNBUFFERED|DONTWRITEBYTECODE|_DOTENV).*|LANG|LC_.*|LANGGRAPH_.*"
)


@cache
def import_libraries(kind):
    runpy.run_path(str(BOT_LIBRARIES))
    if kind == "kernel":
        for name in KERNEL_LIBRARIES.split():
            __import__(name)
        gc.freeze()


def settings(environment):
    return {name: value for name, value in environment.items() if READ_AT_THE_START.fullmatch(name)}


def can_start(request):
    if request["python"] != sys.executable or not os.path.isdir(request["cwd"]):
        return False
    if settings(request["environment"]) != settings(os.environ):
        return False
    # A module that comes first on the program's path would have taken a library's place.
    for folder in set(program.first_on_path(request)) - set(sys.path):
        with suppress(OSError):
            if any(name.removesuffix(".py") in sys.modules for name in os.listdir(folder)):
                return False
    return True


class Template:
    def __init__(self, listener, kind):
        self.listener, self.kind = listener, kind
        self.forks = {}  # by process id, the connection to whoever asked for it
        self.events = selectors.PollSelector()
        self.deaths, self.alarm = socket.socketpair()
        self.alarm.setblocking(False)
        for source in (sys.stdin, listener, self.deaths):
            self.events.register(source, selectors.EVENT_READ)

    def serve(self):
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self.alarm.fileno(), warn_on_full_buffer=False)
        while sys.stdin not in (ready := [key.fileobj for key, _ in self.events.select()]):
            if self.deaths in ready:
                self.deaths.recv(4096)
                self.report_deaths()
            if self.listener in ready:
                import_libraries(self.kind)  # only now, as many runs start no bot
                self.answer(self.listener.accept()[0])

    def answer(self, client):
        message, streams, *_ = socket.recv_fds(client, 1 << 20, 3)
        if message and can_start(request := marshal.loads(message)):
            if not (pid := os.fork()):
                self.become(request, streams, client)
            self.forks[pid] = client
        else:
            tell_and_close(client, 0)
        for stream in streams:
            os.close(stream)

    def become(self, request, streams, client):
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            client.send(b"%d" % os.getpid())
            for ours in (client, self.listener, self.deaths, self.alarm, *self.forks.values()):
                ours.close()
            program.run(request, streams)
        finally:
            os._exit(1)

    def report_deaths(self):
        while self.forks and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            tell_and_close(self.forks.pop(ended[0]), ended[1])

    def kill_forks(self):
        for pid in self.forks:
            for kill in (os.killpg, os.kill):
                with suppress(OSError):
                    kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def tell_and_close(client, number):
    with client, suppress(OSError):
        client.send(b"%d" % number)


if __name__ == "__main__":
    sys.path.remove(os.path.dirname(__file__))
    del sys.modules["program"]  # a bot may have a file of this name
    template = Template(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
    try:
        template.serve()
    finally:
        template.kill_forks()
    os._exit(0)
