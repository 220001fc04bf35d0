"""A throw-away MongoDB, for the audit's tests and its benchmark."""

import signal
from pathlib import Path

from amnesia_check.stores.servers import Server

SAVER = "langgraph-checkpoint-mongodb==0.5.1"


class MongoServer(Server):
    program, package = "mongod", "mongodb"
    ready_line = "Waiting for connections"
    crash_signal = getattr(signal, "SIGKILL", signal.SIGTERM)

    def __init__(self, auth: bool = False) -> None:
        self._auth = "--auth" if auth else "--noauth"
        super().__init__()
        self.url = f"mongodb://127.0.0.1:{self.port}"

    def _prepare(self, program: Path) -> list[str]:
        options = "--dbpath . --bind_ip 127.0.0.1 --nounixsocket --wiredTigerCacheSizeGB 1 --port"
        return [str(program), self._auth, *options.split()]
