"""A throw-away PgBouncer in transaction mode, as hosted PostgreSQL has, for tests and fault runs.

with PostgresServer() as postgres, PgBouncer(postgres) as pooler:
    url = pooler.new_url()
"""

import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from amnesia_check.stores.servers import PostgresServer, Server

SETTINGS = """
[databases]
* = host=127.0.0.1 port={behind}
[pgbouncer]
listen_addr = 127.0.0.1
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
default_pool_size = {pool_size}
max_client_conn = 1000
; Each transaction gets another server connection, so code that needs its session fails at once.
server_round_robin = 1
; Every test has a database of its own, and their idle connections would fill the server.
server_idle_timeout = 2
log_connections = 0
log_disconnections = 0
"""


class PgBouncer(Server):
    program = package = "pgbouncer"
    ready_line = "process up"
    crash_signal = getattr(signal, "SIGKILL", signal.SIGTERM)

    def __init__(self, postgres: PostgresServer, pool_size: int = 20) -> None:
        self._postgres, self._pool_size = postgres, pool_size
        super().__init__()
        self.url = self.through(postgres.url)

    def _prepare(self, program: Path) -> list[str]:
        login = urlsplit(self._postgres.url)
        settings = SETTINGS.format(behind=login.port, pool_size=self._pool_size)
        version = re.findall(r"\d+", subprocess.check_output([program, "--version"], text=True))
        if [int(part) for part in version[:2]] >= [1, 21]:  # the first that can follow them
            settings += "max_prepared_statements = 0\n"
        (self._folder / "settings").write_text(settings, encoding="ascii")
        (self._folder / "users").write_text(f'"{login.username}" "{login.password}"\n', "ascii")
        self._leave_root()
        # It takes its port only from a file, and the port is the command's last word.
        script = '{ cat settings; echo "listen_port = $1"; } > all.ini && exec "$0" all.ini'
        return ["sh", "-c", script, str(program)]

    def through(self, url: str) -> str:
        """The pooled URL of a database on the server behind."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def new_url(self) -> str:
        """An empty database on the server behind, reached through the pooler."""
        return self.through(self._postgres.new_url())
