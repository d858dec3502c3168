"""Files from the Python package indexes that this machine's pip is configured to use.

`pip download` would run an sdist's setup.py, and pick files for the wrong Python. So pip only
supplies its settings, and the file is looked up by its checksum.
"""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec
from packaging.utils import canonicalize_name

from forgebuild.sources import web
from forgebuild.sources.access import Access, TransientError, Unavailable
from forgebuild.spec.stage import Indexes
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import file_digest
from forgebuild.system.programs import run_program
from forgebuild.system.secrets import without_secrets

_SECTIONS = ("global", "download", "install", ":env:")  # Of pip's settings. The last one wins.
_NOT_LISTED = re.compile(r"HTTP 40[34]")  # Some indexes answer 403 for a name they do not know.


class Link(msgspec.Struct, frozen=True):
    url: str
    page: str  # The one that lists it.
    sha256: str = ""
    requires_python: str = ""
    is_yanked: bool = False
    has_metadata: bool = False  # In a small file beside it.

    @property
    def file(self) -> str:
        return unquote(self.url.partition("?")[0].rpartition("/")[2])


class Client(msgspec.Struct, frozen=True):
    """The machine's indexes, with those that a stack adds or puts in their place."""

    own: Indexes = Indexes()
    access: Access = Access()

    def links(self, project: str) -> tuple[list[Link], list[str]]:
        """The project's files, and what went wrong with each page that could not be read."""
        name, links, problems = canonicalize_name(project), [], []
        for page in self.pages(name):
            try:
                links += self.listed(page, name)
            except Unavailable as problem:
                if not _NOT_LISTED.match(str(problem)):
                    problems.append(without_secrets(f"{page}: {problem}"))
        return links, problems

    def pages(self, name: str) -> list[str]:
        own = self.own
        indexes = []
        if not (own.no_index or is_on("no-index")):
            first = own.index_url or pip_settings().get("index-url") or _default_index()
            indexes = [first, *_words("extra-index-url"), *own.extra_index_urls]
        pages = [*_words("find-links"), *own.find_links]
        pages += [f"{index.rstrip('/')}/{name}/" for index in indexes]
        return sorted(map(_as_url, pages), key=lambda url: not url.startswith("file:"))

    def listed(self, page: str, name: str) -> list[Link]:
        return [
            link
            for link in _links(self, page)
            if canonicalize_name(link.file).startswith(f"{name}-")
        ]

    def download(self, link: Link, to: Path, on_bytes: web.OnBytes, suffix: str = "") -> None:
        path, mark, query = link.url.partition("?")
        url = f"{path}{suffix}{mark}{query}"
        web.download(url, to, on_bytes, self.guard(link.page), **self.settings(url, link.page))

    def guard(self, page: str) -> Callable[[str], None]:
        """The machine's own indexes may keep their files on any host. A stack's are any URL."""
        own = (self.own.index_url, *self.own.extra_index_urls, *self.own.find_links)
        is_own = any(page.startswith(url.rstrip("/")) for url in own if url)
        return self.access.allow if is_own else lambda url: None

    def settings(self, url: str, page: str) -> dict[str, Any]:
        """For requests. As with pip, an index's password also serves the files on its host."""
        parts, index, pip = urlsplit(url), urlsplit(page), pip_settings()
        host = parts.netloc.rpartition("@")[2]
        settings: dict[str, Any] = {"cert": pip.get("client-cert")}
        if {parts.hostname, host} & {*_words("trusted-host"), *self.own.trusted_hosts}:
            settings["verify"] = False
        elif pip.get("cert"):
            settings["verify"] = pip["cert"]
        if pip.get("proxy"):
            settings["proxies"] = {"http": pip["proxy"], "https": pip["proxy"]}
        if index.username and (parts.scheme, host) == (index.scheme, index.netloc.split("@")[-1]):
            settings["auth"] = (unquote(index.username), unquote(index.password or ""))
        return settings


def download(
    project: str, sha256: str, to: Path, on_bytes: web.OnBytes, client: Client | None = None
) -> None:
    client, name = client or Client(), project_name(project)
    problems, is_transient = [], False
    for page in client.pages(name):
        try:
            for link in _candidates(client, page, name, sha256):
                client.download(link, to, on_bytes)
                if file_digest(to) == sha256:
                    return
                to.unlink()
        except Unavailable as problem:
            is_transient |= isinstance(problem, TransientError)
            problems.append(f"{page}: {problem}")
    kind = TransientError if is_transient else Unavailable
    raise kind("; ".join(["no index of pip's has a file with this sha256", *problems]))


def files_of(project: str) -> dict[str, str]:
    """The checksum of each file that the indexes list with one."""
    return {link.file: link.sha256 for link in Client().links(project)[0] if link.sha256}


def project_name(project: str) -> str:
    """A recipe's `pypi` may give a version after the name."""
    return canonicalize_name(re.split(r"[=@\s]", project)[0])


def _candidates(client: Client, page: str, name: str, sha256: str) -> Iterator[Link]:
    yield from (link for link in _links(client, page) if link.sha256 == sha256)
    # Listed without a checksum, so only the content can tell.
    yield from (link for link in client.listed(page, name) if not link.sha256)


class _Anchors(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found.append(dict(attrs))


@cache
def _links(client: Client, page: str) -> list[Link]:
    if path := web.local_path(page):
        listing = path / "index.html" if path.is_dir() else path
        if not listing.is_file():
            return [Link(file.as_uri(), page) for file in sorted(path.glob("*")) if file.is_file()]
        base, text = listing.as_uri(), listing.read_text(errors="replace")
    else:
        client.guard(page)(page)
        with web.opened(page, client.guard(page), **client.settings(page, page)) as response:
            base, text = response.url, response.text
    links = []
    for anchor in _Anchors(text).found:
        with suppress(ValueError):  # A link that is no URL.
            url, fragment = urldefrag(urljoin(base, anchor.get("href") or ""))
            links.append(
                Link(
                    url,
                    page,
                    sha256=fragment[7:].lower() if fragment.startswith("sha256=") else "",
                    requires_python=anchor.get("data-requires-python") or "",
                    is_yanked="data-yanked" in anchor,
                    has_metadata="data-core-metadata" in anchor,
                )
            )
    return links


def _as_url(place: str) -> str:
    return place if "://" in place else Path(place).expanduser().absolute().as_uri()


@cache
def pip_settings() -> dict[str, str]:
    """What pip's files and variables say, by the name of the option."""
    listed: dict[str, str] = {}
    for line in _ask_pip("config", "list").splitlines():
        key, _, text = line.partition("=")
        # Of a key that two files set, the list does not show which one wins.
        listed[key] = _ask_pip("config", "get", key) if key in listed else ast.literal_eval(text)
    return {
        key.removeprefix(f"{section}."): value
        for section in _SECTIONS
        for key, value in listed.items()
        if key.startswith(f"{section}.") and value
    }


def is_on(option: str) -> bool:
    return pip_settings().get(option, "").lower() in ("1", "y", "yes", "t", "true", "on")


def _words(option: str) -> list[str]:
    return pip_settings().get(option, "").split()


@cache
def _default_index() -> str:
    if not (found := re.search(r"\(default\s+(\S+://[^\s)]+)", _ask_pip("download", "--help"))):
        raise ForgeError("pip does not say which index it uses", "Set PIP_INDEX_URL.")
    return found[1]


def _ask_pip(*words: str) -> str:
    env = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    # A `quiet` among the settings would silence the answer, and a `verbose` add to it.
    env |= {"COLUMNS": "1000", "NO_COLOR": "1", "PIP_QUIET": "0", "PIP_VERBOSE": "0"}
    done = run_program([sys.executable, "-m", "pip", *words], cwd="/", env=env)
    if done.status:
        raise ForgeError(f"cannot read pip's settings: {done.complaint}", "Correct them.")
    return done.stdout.strip()
