"""Reading http, https and file URLs."""

import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin, urlsplit

from forgebuild.sources.access import Unavailable

if TYPE_CHECKING:
    import requests

OnBytes = Callable[[int, int | None], None]
_TIMEOUT_SECONDS = 30


def local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def download(
    url: str, to: Path, on_bytes: OnBytes, allow: Callable[[str], None], **settings: Any
) -> None:
    """`allow` is asked about the URL and about each redirect. `settings` go to requests."""
    allow(url)
    if path := local_path(url):
        _copy(path, to, on_bytes)
        return
    with opened(url, allow, **settings) as response, to.open("wb") as file:
        length = response.headers.get("Content-Length", "")
        # Not decoded: some servers label a .tar.gz as gzip-encoded, and the checksum covers that.
        for block in response.raw.stream(1 << 18, decode_content=False):
            file.write(block)
            on_bytes(file.tell(), int(length) if length.isdigit() else None)


@contextmanager
def opened(
    url: str, allow: Callable[[str], None], **settings: Any
) -> Iterator["requests.Response"]:
    import requests
    import urllib3

    def vet_redirect(response: requests.Response, **_: object) -> None:
        if response.is_redirect:
            allow(urljoin(response.url, response.headers["Location"]))

    settings.setdefault("verify", _host_certificates())
    try:
        with requests.get(
            url,
            stream=True,
            timeout=_TIMEOUT_SECONDS,
            headers={"Accept-Encoding": "identity", "Accept": "text/html, */*;q=0.5"},
            hooks={"response": vet_redirect},
            **settings,
        ) as response:
            if not response.ok:
                raise Unavailable(f"HTTP {response.status_code} {response.reason}")
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(_root_cause(error)) from error


def _copy(path: Path, to: Path, on_bytes: OnBytes) -> None:
    try:
        origin = path.open("rb")
    except OSError as error:
        raise Unavailable(error.strerror) from error
    with origin, to.open("wb") as file:
        while block := origin.read(1 << 20):
            file.write(block)
            on_bytes(file.tell(), path.stat().st_size)


def _host_certificates() -> str | bool:
    """A site's own authority is in the host's store, and not in the one that requests carries."""
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return named or ssl.get_default_verify_paths().cafile or True


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error) or type(error).__name__
