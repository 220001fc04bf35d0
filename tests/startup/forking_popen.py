"""A Popen that has a template fork the programs that would spend their time importing LangChain.

The result is a real process with its own id, streams, folder and environment, but it is the
template's child. Whatever a template cannot start faithfully starts as usual.
"""

import itertools
import marshal
import os
import select
import signal
import socket
import subprocess
import sys

VARIABLE = "FORK_TEMPLATES"  # the folder of the templates' sockets
SCRIPTS_TOO = "FORK_SCRIPTS"  # set for the tests whose scripts and kernels may be forked too
MODULES = ("pytest", "uvicorn")
WORKER = os.path.join("bots", "worker", "boot.py")
FLAGS = {"-u", "-B", "-X", "-BX", "utf8", "-Xfrozen_modules=off"}
# The templates take turns, so that a bot, its restart and its replica differ in their hash seeds.
_turns = {"worker": itertools.count(), "other": itertools.count()}


def _template_for(program, environment):
    """The socket of the template for what follows Python's own options, if there is one."""
    if not program or not os.path.isdir(folder := os.environ.get(VARIABLE, "")):
        return None
    if program[0].startswith("-") and program[0] not in ("-", "-c", "-m"):
        return None
    if program[:2] == ["-m", "ipykernel_launcher"]:
        # Not where nbval compares outputs: a lesson must show what its own imports print.
        may_fork = "JPY_SESSION_NAME" in environment or SCRIPTS_TOO in os.environ
        return os.path.join(folder, "kernel") if may_fork else None
    if program[0].endswith(WORKER):
        turn = next(_turns["worker"])
    elif (program[1] in MODULES) if program[0] == "-m" else (SCRIPTS_TOO in os.environ):
        turn = next(_turns["other"])
    else:
        return None
    names = sorted(name for name in os.listdir(folder) if name.startswith("bot"))
    return os.path.join(folder, names[turn % len(names)])


class ForkingPopen(subprocess.Popen):
    _template = None  # sends the process's id, and later how it ended

    def __init__(self, args, *positional, **options):
        special = "executable", "preexec_fn", "pass_fds", "shell", "user", "process_group"
        self._is_plain = not positional and not any(map(options.get, special))
        self._options = options
        super().__init__(args, *positional, **options)

    def _execute_child(self, args, *rest):
        pipes = rest[9:15]  # the reading and the writing end of each standard stream, or -1
        theirs = pipes[0], pipes[3], pipes[5]
        streams = [ours if given == -1 else given for ours, given in enumerate(theirs)]
        if self._is_plain and isinstance(args, (list, tuple)) and self._fork(args, streams):
            self._child_created = True
            self._close_pipe_fds(*pipes)
        else:
            super()._execute_child(args, *rest)

    def _fork(self, args, streams):
        python, *arguments = map(os.fsdecode, args)
        flags = list(itertools.takewhile(FLAGS.__contains__, arguments))
        program, given = arguments[len(flags) :], self._options.get("env")
        environment = os.environ if given is None else given
        if python != sys.executable or not (address := _template_for(program, environment)):
            return False
        request = {
            "python": python,
            "flags": flags,
            "program": program,
            "cwd": os.path.abspath(self._options.get("cwd") or "."),
            "environment": {name: os.fsdecode(value) for name, value in environment.items()},
        }
        template = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        template.connect(address)
        socket.send_fds(template, [marshal.dumps(request)], streams)
        if pid := int(template.recv(32)):
            self.pid, self._template = pid, template
        else:
            template.close()
        return bool(pid)

    def _try_wait(self, wait_flags):
        if not self._template:
            return super()._try_wait(wait_flags)
        ended = select.poll()
        ended.register(self._template, select.POLLIN)
        if not ended.poll(0 if wait_flags & os.WNOHANG else None):
            return 0, 0
        with self._template:  # one that ends without a word has killed its forks
            return self.pid, int(self._template.recv(32) or signal.SIGKILL)

    def _internal_poll(self, *args, **options):
        if not self._template:
            return super()._internal_poll(*args, **options)
        if self._waitpid_lock.acquire(False):
            try:
                if self.returncode is None and (ended := self._try_wait(os.WNOHANG))[0]:
                    self._handle_exitstatus(ended[1])
            finally:
                self._waitpid_lock.release()
        return self.returncode


def install():
    subprocess.Popen = ForkingPopen
