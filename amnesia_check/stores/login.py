"""Redis's login, for the two servers that are the lab's own code: fakeredis and the relay."""

import hmac
import socket

_NO_LOGIN = b"-NOAUTH The lab's Redis needs its password. Connect with the whole of REDIS_URL.\r\n"
_WRONG = b"-WRONGPASS This is not the password of the lab's Redis, which is in REDIS_URL.\r\n"
_MOST_WORDS, _MOST_BYTES = 100, 16_384  # for a command from a client that is still a stranger


def await_login(client: socket.socket, password: str) -> list[bytes]:
    """Refuse each command until one has the password. Raises OSError if the client leaves first.

    A client may log in as a part of HELLO. The rest of that command is returned, for the server
    to answer.
    """
    while True:
        try:
            words = _read_command(client)
        except ValueError:
            client.sendall(_NO_LOGIN)
            raise ConnectionError from None
        names = [word.upper() for word in words]
        if names[:1] == [b"AUTH"] and len(words) in (2, 3):
            given, rest = words[-1], []
        elif names[:1] == [b"HELLO"] and b"AUTH" in names[2:-2]:
            at = names.index(b"AUTH", 2)
            given, rest = words[at + 2], words[:at] + words[at + 3 :]
        else:
            client.sendall(_NO_LOGIN)
            continue
        if not hmac.compare_digest(given, password.encode()):
            client.sendall(_WRONG)
            continue
        if not rest:
            client.sendall(b"+OK\r\n")
        return rest


def _read_command(client: socket.socket) -> list[bytes]:
    # With a buffer, this would also take the commands that follow the login.
    with client.makefile("rb", buffering=0) as stream:

        def size(mark: bytes, most: int) -> int:
            line = stream.readline(16)
            if not line.startswith(mark) or not 0 <= int(line[1:]) <= most:
                raise ValueError
            return int(line[1:])

        sizes = (size(b"$", _MOST_BYTES) for _ in range(size(b"*", _MOST_WORDS)))
        return [client.recv(length + 2, socket.MSG_WAITALL)[:-2] for length in sizes]
