"""A throw-away Redis or PostgreSQL on loopback, which dies with the process that started it."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from amnesia_check.errors import LabError
from amnesia_check.run_secrets import new_secret
from amnesia_check.scratch_folder import scratch_folder

KEEPER = Path(__file__).with_name("keeper.py")
START_TIMEOUT = 120.0


def find_program(name: str) -> str | None:
    """On the PATH, or where Debian keeps its servers and its newest PostgreSQL."""
    debian = Path("/usr/lib/postgresql").glob(f"[1-9][0-9]/bin/{name}")
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or max(map(str, debian), default=None)


class Server:
    program: str
    package: str
    ready_line: str
    crash_signal: int
    url: str

    @classmethod
    def available(cls) -> bool:
        return find_program(cls.program) is not None

    def __init__(self) -> None:
        if not (path := find_program(self.program)):
            raise LabError(
                f"Cannot start a real server: {self.program} is not on the PATH. "
                f"Install {self.package} with conda or apt."
            )
        # Without one, any account on this machine could read the data, and write files as this
        # one. It reaches the server in a file, since every account can read a command line.
        self._password = new_secret()
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder())
        # The server may get this folder for its own. The one round it stays ours to clear.
        self._folder = self._scratch / "server"
        self._folder.mkdir(mode=0o700)
        self._keeper: subprocess.Popen[bytes] | None = None
        self._account: dict[str, Any] = {}
        self._numbers = itertools.count(1)
        try:
            self._command = self._prepare(Path(path))
            self._start_on_a_free_port()
        except BaseException:
            self.close()
            raise

    def _prepare(self, program: Path) -> list[str]:
        """The server's command, less the port's number at its end."""
        raise NotImplementedError

    def _leave_root(self) -> None:
        """Give the folder to nobody, and run as nobody, for a server that refuses root."""
        if sys.platform != "win32" and os.geteuid() == 0:
            import pwd

            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self._scratch.chmod(0o711)
            for path in (self._folder, *self._folder.iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def _start_on_a_free_port(self) -> None:
        for tries_left in (2, 1, 0):  # another program may take the port first
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            try:
                return self.start()
            except LabError as error:
                if not tries_left or "already in use" not in str(error):
                    raise

    def start(self) -> None:
        """Start it again after stop() or kill(), with the same port and data."""
        if self._keeper:
            return
        log = self._folder / "server.log"
        folders = str(self._folder), str(self._scratch)
        job = [*self._command, str(self.port)], *folders, self.crash_signal, self._account
        with log.open("wb") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", str(KEEPER), json.dumps(job)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | {"LC_ALL": "C"},  # the ready line, in English
                # Out of reach of the Ctrl-C that interrupts a kernel.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        deadline = time.monotonic() + START_TIMEOUT
        while self.ready_line not in log.read_text("utf-8", "replace"):
            if self._keeper.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise LabError(f"The server did not start:\n{log.read_text('utf-8', 'replace')}")
            time.sleep(0.02)

    def stop(self) -> None:
        """Shut it down cleanly."""
        self._end(signal.SIGINT if os.name == "posix" else signal.SIGTERM)

    def kill(self) -> None:
        """Crash it: it saves nothing."""
        self._end(self.crash_signal)

    def _end(self, number: int) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper and keeper.stdin:
            with suppress(OSError):
                keeper.stdin.write(b"%d\n" % number)
            keeper.wait()
            keeper.stdin.close()

    def close(self) -> None:
        self.kill()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RedisServer(Server):
    program = package = "redis-server"
    ready_line = "Ready to accept connections"
    crash_signal = getattr(signal, "SIGKILL", signal.SIGTERM)

    def __init__(self, append_only: bool = False) -> None:
        self._append_only = "yes" if append_only else "no"
        super().__init__()
        self.url = self._url_of(0)

    def _prepare(self, program: Path) -> list[str]:
        (self._folder / "login.conf").write_text(f"requirepass {self._password}\n", "ascii")
        options = f"--bind 127.0.0.1 --databases 4096 --appendonly {self._append_only} --port"
        return [str(program), "--include", "login.conf", *options.split()]

    def new_url(self) -> str:
        """An empty database on this server."""
        return self._url_of(next(self._numbers))

    def _url_of(self, database: int) -> str:
        return f"redis://:{self._password}@127.0.0.1:{self.port}/{database}"


class PostgresServer(Server):
    program, package = "initdb", "postgresql"
    ready_line = "ready to accept connections"
    # After SIGKILL its shared memory would stay behind. SIGQUIT is a crash that cleans up.
    crash_signal = getattr(signal, "SIGQUIT", signal.SIGTERM)

    def __init__(self) -> None:
        super().__init__()
        self.url = f"postgresql://lab:{self._password}@127.0.0.1:{self.port}/postgres"

    def _prepare(self, program: Path) -> list[str]:
        (self._folder / "password").write_text(self._password, encoding="ascii")
        self._leave_root()
        options = "-D data -U lab -A md5 --pwfile password -E UTF8 --no-locale --no-sync"
        try:
            run = subprocess.run(
                [program, *options.split()], cwd=self._folder, capture_output=True, **self._account
            )
            problem = run.returncode and f"{run.stderr.decode('utf-8', 'replace')}\n"
        except OSError as error:
            problem = f"{error}\n"
        if problem:
            as_root = "Under root it runs as nobody, who must be able to read it."
            raise LabError(f"{program} failed: {problem}{as_root if self._account else ''}")
        options = "-D data -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -p"
        return [str(program.resolve().with_stem("postgres")), *options.split()]

    def new_url(self) -> str:
        """An empty database on this server."""
        import psycopg

        name = f"lab_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name
