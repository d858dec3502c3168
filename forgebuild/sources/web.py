"""Reading http, https and file URLs."""

import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin, urlsplit

from forgebuild.sources.access import BadStart, TransientError, Unavailable
from forgebuild.system.events import OnBytes

if TYPE_CHECKING:
    import requests


_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 300
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def download(
    url: str, to: Path, on_bytes: OnBytes, allow: Callable[[str], None], **settings: Any
) -> None:
    """Save the URL as `to`. If that exists, it is taken for the start of the file.

    `allow` is asked about the URL and about each redirect. `settings` go to requests.
    """
    allow(url)
    if path := local_path(url):
        _copy(path, to, on_bytes)
        return
    start = to.stat().st_size if to.exists() else 0
    with opened(url, allow, start, **settings) as response:
        if response.status_code != 206:  # The server sends it all, whatever was asked.
            start = 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdigit() else None
        with to.open("ab" if start else "wb") as file:
            # Not decoded: some servers label a .tar.gz as gzip-encoded, as the checksum has it.
            for block in response.raw.stream(1 << 16, decode_content=False):
                file.write(block)
                on_bytes(file.tell(), total)
            if total and file.tell() < total:
                raise TransientError(f"it ended after {file.tell()} of {total} bytes")


@contextmanager
def opened(
    url: str,
    allow: Callable[[str], None],
    start: int = 0,
    headers: Mapping[str, str] | None = None,
    **settings: Any,
) -> Iterator["requests.Response"]:
    """Yield the answer to a request, from byte `start` on."""
    import requests
    import urllib3

    def vet_redirect(response: requests.Response, **_: object) -> None:
        if response.is_redirect:
            allow(urljoin(response.url, response.headers["Location"]))

    asked = {"Accept-Encoding": "identity", "Accept": "*/*", **(headers or {})}
    session = _session(settings.get("verify"), settings.get("cert"))
    try:
        with (
            session.get(
                url,
                stream=True,
                timeout=_TIMEOUT_SECONDS,
                headers=asked | ({"Range": f"bytes={start}-"} if start else {}),
                hooks={"response": vet_redirect},
                **settings,
            ) as response,
        ):
            if start and response.status_code == 416:
                raise BadStart
            if not response.ok:
                raise _refusal(response)
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        cause = _root_cause(error)
        # No such host, nobody listening or a bad certificate will be the same in a moment.
        lasting = (socket.gaierror, ConnectionRefusedError, ssl.SSLCertVerificationError)
        if isinstance(cause, lasting):
            raise Unavailable(str(cause)) from error
        raise TransientError(str(cause) or repr(cause)) from error


def _copy(path: Path, to: Path, on_bytes: OnBytes) -> None:
    try:
        origin = path.open("rb")
    except OSError as error:
        raise Unavailable(error.strerror) from error
    with origin, to.open("wb") as file:
        while block := origin.read(1 << 20):
            file.write(block)
            on_bytes(file.tell(), path.stat().st_size)


@cache
def _session(verify: str | bool | None, client_certificate: str | None) -> "requests.Session":
    """Return the session that requests with these settings share, with its open connections.

    A site's own authority is in the host's store, and not in the one that requests carries.
    """
    import requests
    import truststore

    session = requests.Session()
    if verify is False:
        return session
    context = (ssl.SSLContext if verify else truststore.SSLContext)(ssl.PROTOCOL_TLS_CLIENT)
    # urllib3 would read the certificates again for each connection, at 25 ms a time.
    vars(context)["load_verify_locations"] = cache(context.load_verify_locations)

    class SharedContext(requests.adapters.HTTPAdapter):
        def init_poolmanager(self, *args: Any, **options: Any) -> None:
            super().init_poolmanager(*args, **options, ssl_context=context)

        def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
            return super().proxy_manager_for(proxy, **options, ssl_context=context)

    session.mount("https://", SharedContext())
    return session


def _refusal(response: "requests.Response") -> Unavailable:
    import urllib3

    said, wait = f"HTTP {response.status_code} {response.reason}", 0.0
    if response.status_code not in _TRANSIENT_STATUSES:
        return Unavailable(said)
    with suppress(urllib3.exceptions.InvalidHeader):
        wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    if wait > _LONGEST_WAIT_SECONDS:
        return Unavailable(f"{said}; it asks for another try in {wait / 60:.0f} minutes")
    return TransientError(said, wait)


def _root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
