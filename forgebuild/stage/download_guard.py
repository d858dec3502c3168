"""A proxy on loopback that refuses everything, so that a build's download is seen for what it is.

It is no sandbox: a program that ignores the proxy variables goes past it.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forgebuild.system.errors import CommandFailed, TriedToDownload
from forgebuild.system.secrets import without_secrets

_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "HTTPS_PROXY")
_REFUSAL = b"HTTP/1.0 403 forgebuild allows no download during a build\r\n\r\n"


@contextmanager
def without_downloads() -> Iterator[dict[str, str]]:
    """Yield the variables that a command needs. If it then fails, say what it had asked for."""
    try:
        server = socket.create_server(("127.0.0.1", 0))
    except OSError:  # With no network at all, there is nothing to refuse.
        server = socket.socket()
    asked_for: list[str] = []
    threading.Thread(target=_refuse_all, args=(server, asked_for), daemon=True).start()
    port = server.getsockname()[1]
    try:
        yield dict.fromkeys(_VARIABLES, f"http://127.0.0.1:{port}") if port else {}
    except CommandFailed as failure:
        if not asked_for:
            raise
        tried = TriedToDownload(f"{failure.message}, after it tried to download {asked_for[0]}")
        tried.hint = "A build reaches no network. Declare that file in [[extra_sources]]."
        raise tried from failure
    finally:
        with server, suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)  # Wakes the thread.


def _refuse_all(server: socket.socket, asked_for: list[str]) -> None:
    with suppress(OSError):
        while True:
            connection, _ = server.accept()
            with connection, suppress(OSError):
                connection.settimeout(2)
                if words := connection.recv(8192).decode(errors="replace").split()[1:2]:
                    asked_for.append(without_secrets(words[0])[:300])
                connection.sendall(_REFUSAL)
