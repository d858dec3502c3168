"""Files from the Python package indexes that this machine's pip is configured to use.

`pip download` would run an sdist's setup.py, and pick files for the wrong Python. So pip only
supplies its settings, and the file is looked up by its checksum.
"""

import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec

from forgebuild.sources import web
from forgebuild.sources.access import Passing, Unavailable
from forgebuild.system.files import file_digest

# Only pip's own parser knows its defaults and the precedence of its files and variables.
_PRINT_SETTINGS = """
import json
from pip._internal.commands import create_command
options, _ = create_command("download").parse_args([])
print(json.dumps({
    "indexes": [] if options.no_index else [options.index_url, *options.extra_index_urls],
    "find_links": options.find_links, "trusted_hosts": options.trusted_hosts,
    "cert": options.cert, "client_cert": options.client_cert, "proxy": options.proxy,
}))
"""


class _PipSettings(msgspec.Struct, frozen=True):
    indexes: list[str]
    find_links: list[str]
    trusted_hosts: list[str]
    cert: str | None
    client_cert: str | None
    proxy: str | None

    def for_requests(self, url: str) -> dict[str, Any]:
        parts = urlsplit(url)
        settings: dict[str, Any] = {"cert": self.client_cert}
        if {parts.hostname, parts.netloc.rpartition("@")[2]} & set(self.trusted_hosts):
            settings["verify"] = False
        elif self.cert:
            settings["verify"] = self.cert
        if self.proxy:
            settings["proxies"] = {"http": self.proxy, "https": self.proxy}
        return settings


def download(project: str, sha256: str, to: Path, on_bytes: web.OnBytes) -> None:
    pip = _settings()
    name = normalised(re.split(r"[=@\s]", project)[0])
    problems, may_pass = [], False
    for page in _pages(name, pip):
        try:
            for url in _candidates(page, name, sha256, pip):
                web.download(url, to, on_bytes, _anywhere, **pip.for_requests(url))
                if file_digest(to) == sha256:
                    return
                to.unlink()
        except Unavailable as problem:
            may_pass |= isinstance(problem, Passing)
            problems.append(f"{page}: {problem}")
    kind = Passing if may_pass else Unavailable
    raise kind("; ".join(["no index of pip's has a file with this sha256", *problems]))


def files_of(project: str) -> dict[str, str]:
    """The checksum of each file that the indexes list with one."""
    pip, files = _settings(), {}
    for page in _pages(normalised(project), pip):
        with suppress(Unavailable):
            for url, fragment in map(urldefrag, _links(page, pip)):
                file = unquote(url.partition("?")[0].rpartition("/")[2])
                if fragment.startswith("sha256=") and normalised(file).startswith(
                    normalised(project)
                ):
                    files[file] = fragment.removeprefix("sha256=")
    return files


def _pages(name: str, pip: _PipSettings) -> list[str]:
    pages = [*pip.find_links, *(f"{index.rstrip('/')}/{name}/" for index in pip.indexes)]
    return sorted(map(_as_url, pages), key=lambda url: not url.startswith("file:"))


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _candidates(page: str, name: str, sha256: str, pip: _PipSettings) -> Iterator[str]:
    for link in _links(page, pip):
        url, fragment = urldefrag(link)
        if fragment.startswith("sha256="):
            if fragment.lower() == f"sha256={sha256}":
                yield url
        elif normalised(unquote(url.rpartition("/")[2])).startswith(f"{name}-"):
            yield url  # Listed without a checksum, so only its content can tell.


def _links(page: str, pip: _PipSettings) -> list[str]:
    if path := web.local_path(page):
        listing = path / "index.html" if path.is_dir() else path
        if not listing.is_file():
            return [file.as_uri() for file in sorted(path.glob("*")) if file.is_file()]
        page, text = listing.as_uri(), listing.read_text(errors="replace")
    else:
        with web.opened(page, _anywhere, **pip.for_requests(page)) as response:
            page, text = response.url, response.text
    return [urljoin(page, html.unescape(a)) for a in re.findall(r"""href=["']([^"']+)""", text)]


def _as_url(place: str) -> str:
    return place if "://" in place else Path(place).expanduser().absolute().as_uri()


def _anywhere(url: str) -> None:
    """An index may keep its files on any host."""


@cache
def _settings() -> _PipSettings:
    argv = [sys.executable, "-c", _PRINT_SETTINGS]
    done = subprocess.run(argv, capture_output=True, text=True, cwd="/")
    if done.returncode:
        raise Unavailable(f"cannot read pip's settings: {(done.stderr or done.stdout).strip()}")
    return _PipSettings(**json.loads(done.stdout))
