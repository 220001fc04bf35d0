"""The lab's own keys on a Redis that may hold other people's.

A lesson's bot is ordinary code that picks its own keys, such as `message_store:ana`. So it talks
to a relay on loopback, which puts a prefix on every key and refuses what it cannot confine.
"""

import secrets
import socketserver
from contextlib import closing, suppress
from typing import Any

import redis

from amnesia_check.run_secrets import new_secret
from amnesia_check.serving import serve_in_background
from amnesia_check.stores.login import await_login

KEYLESS = set(b"PING ECHO HELLO INFO TIME MULTI EXEC DISCARD UNWATCH".split())
SUBCOMMANDS = {(b"SCRIPT", b"LOAD"), (b"SCRIPT", b"EXISTS"), (b"CLIENT", b"SETINFO")}
REFUSAL = b"-ERR The lab keeps to its own keys on your Redis, so it does not send this command.\r\n"


class OwnKeys:
    def __init__(self, url: str) -> None:
        self._client: Any = redis.Redis.from_url(
            url, protocol=2, socket_connect_timeout=10, socket_timeout=30
        )
        self._commands = self._client.command()
        self._prefix = f"amnesia_lab_{secrets.token_hex(6)}:".encode()
        relay, password = self._relay, new_secret()

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError, ValueError, redis.RedisError):  # either side has left
                    relay(await_login(self.request, password), self.rfile, self.wfile)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.socket.listen(128)
        self.url = f"redis://:{password}@127.0.0.1:{server.server_address[1]}/0"
        self._stop = serve_in_background(server)

    def _relay(self, greeting: list[bytes], requests: Any, answers: Any) -> None:
        pool = self._client.connection_pool
        upstream = pool.connection_class(**pool.connection_kwargs)
        upstream.connect()  # with the user's TLS, password and database
        with closing(upstream._sock) as link, link.makefile("rb") as replies:

            def pass_on(words: list[bytes]) -> None:
                if command := self._confine(words):
                    upstream.send_packed_command(upstream.pack_command(*command), False)
                answers.write(self._read_reply(replies) if command else REFUSAL)

            if greeting:
                pass_on(greeting)
            while header := requests.readline():
                sizes = (int(requests.readline()[1:]) for _ in range(int(header[1:])))
                pass_on([requests.read(size + 2)[:-2] for size in sizes])

    def _confine(self, command: list[bytes]) -> list[bytes] | None:
        name, *rest = (word.upper() for word in command[:2])
        if name in KEYLESS or (name, *rest) in SUBCOMMANDS:
            return command
        about = self._commands.get(name.decode().lower())
        if name == b"SCAN":
            keys = [n + 1 for n in range(2, len(command) - 1, 2) if command[n].upper() == b"MATCH"]
            command = command if keys else [*command, b"MATCH", self._prefix + b"*"]
        elif name == b"KEYS":
            keys = [1]
        elif name in (b"EVAL", b"EVALSHA") and len(command) > 2:
            keys = list(range(3, 3 + int(command[2])))
        elif not about or not about["first_key_pos"] or "movablekeys" in about["flags"]:
            return None
        else:
            last = about["last_key_pos"] % len(command)
            keys = list(range(about["first_key_pos"], last + 1, about["step_count"]))
        if name == b"MOVE" or (name == b"COPY" and b"DB" in map(bytes.upper, command[3:])):
            return None
        return [self._prefix + word if n in keys else word for n, word in enumerate(command)]

    def _read_reply(self, replies: Any) -> bytes:
        """One reply in RESP 2 or 3, with the prefix taken off the keys in it."""
        if not (line := replies.readline()):
            raise ConnectionError
        kind = line[:1]
        if kind not in b"$=!*~%" or (size := int(line[1:])) < 0:
            return line
        if kind in b"$=!":
            text = replies.read(size + 2).removeprefix(self._prefix)
            return b"%s%d\r\n%s" % (kind, len(text) - 2, text)
        parts = range(2 * size if kind == b"%" else size)
        return line + b"".join(self._read_reply(replies) for _ in parts)

    def close(self) -> None:
        self._stop()
        with suppress(redis.RedisError), self._client:  # the server may be gone
            for key in self._client.scan_iter(self._prefix + b"*", count=1000):
                self._client.delete(key)
