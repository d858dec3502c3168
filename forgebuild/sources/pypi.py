"""Files from the Python package indexes that this machine's pip is configured to use.

`pip download` would run an sdist's setup.py, and pick files for the wrong Python. So pip only
supplies its settings, and the file is looked up by its checksum.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from packaging.utils import canonicalize_name

from forgebuild.sources import web
from forgebuild.sources.access import Access, TransientError, Unavailable
from forgebuild.sources.pip_settings import is_on, pip_settings, words_of
from forgebuild.spec.stage import Indexes
from forgebuild.system.events import OnBytes
from forgebuild.system.files import file_digest
from forgebuild.system.secrets import without_secrets

Result = TypeVar("Result")
_JSON = "application/vnd.pypi.simple.v1+json"
_PAGE_HEADERS = {"Accept": f"{_JSON}, text/html;q=0.5, */*;q=0.1", "Accept-Encoding": "gzip"}
_PAUSES = (0.25, 0.5, 1, 2, 4)  # Seconds before each further try, unless the server asks for more.


class Link(msgspec.Struct, frozen=True):
    file: str
    href: str  # Joined to `base` only when it is needed, since a page may have thousands.
    base: str
    page: str  # The one that lists it, with its password. Empty if a lock does.
    sha256: str = ""
    requires_python: str = ""
    is_yanked: bool = False
    has_metadata: bool = False  # In a small file beside it.

    @property
    def url(self) -> str:
        return urljoin(self.base, self.href).partition("#")[0]


class Client(msgspec.Struct, frozen=True):
    """The machine's indexes, with those that a stack adds or puts in their place."""

    own: Indexes = Indexes()
    access: Access = Access()

    def links(
        self, project: str, sleep: Callable[[float], None] = time.sleep
    ) -> tuple[list[Link], list[str]]:
        """Return the project's files, and what went wrong with each page that cannot be read."""
        name, links, problems = canonicalize_name(project), [], []
        for page in self.pages(name):
            try:
                links += patiently(partial(self.listed, page, name), sleep)
            except Unavailable as problem:
                if not self._is_unknown_there(page, problem):
                    problems.append(without_secrets(f"{page}: {problem}"))
        return links, problems

    def pages(self, name: str) -> list[str]:
        own, indexes = self.own, []
        if not (own.no_index or is_on("no-index")):
            first = own.index_url or pip_settings().get("index-url") or _default_index()
            indexes = [first, *words_of("extra-index-url"), *own.extra_index_urls]
        pages = [*words_of("find-links"), *own.find_links]
        pages += [f"{index.rstrip('/')}/{name}/" for index in indexes]
        return sorted(map(_as_url, pages), key=lambda url: not url.startswith("file:"))

    def listed(self, page: str, name: str) -> list[Link]:
        start = re.compile(name.replace("-", "[-_.]+") + "-", re.IGNORECASE)
        return [link for link in _links(self, page) if start.match(link.file)]

    def download(self, link: Link, to: Path, on_bytes: OnBytes, suffix: str = "") -> None:
        path, mark, query = link.url.partition("?")
        url = f"{path}{suffix}{mark}{query}"
        web.download(url, to, on_bytes, self.guard(link.page), **self.settings(url, link.page))

    def guard(self, page: str) -> Callable[[str], None]:
        """Return what vets the URLs of a page. The machine's own indexes may use any host."""
        is_own = not page or any(page.startswith(url.rstrip("/")) for url in self.own.urls)
        return self.access.allow if is_own else lambda url: None

    def settings(self, url: str, page: str) -> dict[str, Any]:
        """Return requests' settings. As with pip, an index's password serves its host's files."""
        parts, index, pip = urlsplit(url), urlsplit(page), pip_settings()
        host = parts.netloc.rpartition("@")[2]
        settings: dict[str, Any] = {"cert": pip.get("client-cert")}
        if {parts.hostname, host} & {*words_of("trusted-host"), *self.own.trusted_hosts}:
            settings["verify"] = False
        elif pip.get("cert"):
            settings["verify"] = pip["cert"]
        if pip.get("proxy"):
            settings["proxies"] = {"http": pip["proxy"], "https": pip["proxy"]}
        if index.username and (parts.scheme, host) == (index.scheme, index.netloc.split("@")[-1]):
            settings["auth"] = (unquote(index.username), unquote(index.password or ""))
        return settings

    def _is_unknown_there(self, page: str, problem: Unavailable) -> bool:
        """Say whether an index merely lacks the project, and is not out of order.

        Some answer 403 for a name that they do not know. After a password, that is a refusal.
        """
        if page in self.own.find_links:
            return False
        statuses = ("HTTP 404",) if urlsplit(page).username else ("HTTP 404", "HTTP 403")
        return page.startswith("file:") or str(problem).startswith(statuses)


def download(
    project: str,
    sha256: str,
    to: Path,
    on_bytes: OnBytes,
    client: Client | None = None,
    file: str = "",
) -> None:
    """Fetch the file with this checksum. Its name, if known, finds it where none is listed."""
    client, name = client or Client(), project_name(project)
    problems, waits = [], []
    for page in client.pages(name):
        try:
            for link in _candidates(client, page, name, sha256, file):
                client.download(link, to, on_bytes)
                if file_digest(to) == sha256:
                    return
                to.unlink()
        except Unavailable as problem:
            if isinstance(problem, TransientError):
                waits.append(problem.retry_after)
            if not page.startswith("file:"):
                problems.append(f"{page}: {problem}")
    message = "; ".join(["no index of pip's has a file with this sha256", *problems])
    raise TransientError(message, max(waits)) if waits else Unavailable(message)


def patiently(request: Callable[[], Result], sleep: Callable[[float], None]) -> Result:
    """Make a request, and again after each failure that may pass."""
    for pause in _PAUSES:
        try:
            return request()
        except TransientError as problem:
            sleep(max(pause, problem.retry_after))
    return request()


def files_of(project: str) -> dict[str, str]:
    """Return the checksum of each file that the indexes list with one."""
    return {link.file: link.sha256 for link in Client().links(project)[0] if link.sha256}


def project_name(project: str) -> str:
    """Return the name in a recipe's `pypi`, which may go on with a version."""
    return canonicalize_name(re.split(r"[=@\s]", project)[0])


def _candidates(client: Client, page: str, name: str, sha256: str, file: str) -> Iterator[Link]:
    yield from (link for link in _links(client, page) if link.sha256 == sha256)
    # Listed without a checksum, so only the content can tell.
    unsure = (link for link in client.listed(page, name) if not link.sha256)
    yield from (link for link in unsure if file in ("", link.file))


@cache
def _links(client: Client, page: str) -> list[Link]:
    if path := web.local_path(page):
        return _local_links(path, page)
    client.guard(page)(page)
    settings = client.settings(page, page)
    with web.opened(page, client.guard(page), headers=_PAGE_HEADERS, **settings) as response:
        if response.headers.get("Content-Type", "").startswith(_JSON):
            return _links_in_json(response.content, response.url, page)
        return _links_in_html(response.content, response.url, page)


def _local_links(path: Path, page: str) -> list[Link]:
    listing = path / "index.html" if path.is_dir() else path
    if listing.is_file() and listing.suffix in (".html", ".htm"):
        return _links_in_html(listing.read_bytes(), listing.as_uri(), page)
    if not path.exists():
        raise Unavailable("there is no such folder")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [Link(file.name, file.as_uri(), "", page) for file in files if file.is_file()]


class _File(msgspec.Struct, rename="kebab", gc=False):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = None
    yanked: bool | str = False
    core_metadata: bool | dict[str, str] | None = False


class _Page(msgspec.Struct):
    files: list[_File]


def _links_in_json(data: bytes, base: str, page: str) -> list[Link]:
    try:
        files = msgspec.json.decode(data, type=_Page).files
    except msgspec.DecodeError as error:
        raise Unavailable(f"that is no page of an index: {error}") from error
    return [
        Link(
            file.filename,
            file.url,
            base,
            page,
            sha256=file.hashes.get("sha256", "").lower(),
            requires_python=file.requires_python or "",
            is_yanked=bool(file.yanked),
            has_metadata=bool(file.core_metadata),
        )
        for file in files
    ]


def _links_in_html(data: bytes, base: str, page: str) -> list[Link]:
    import pypi_simple

    try:
        anchors = list(pypi_simple.parse_links_stream([data.decode(errors="replace")], base))
    except (ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        raise Unavailable(f"that is no page of an index: {error}") from error
    links = []
    for anchor in anchors:
        url, _, fragment = anchor.url.partition("#")
        links.append(
            Link(
                unquote(url.partition("?")[0].rpartition("/")[2]),
                url,
                "",
                page,
                sha256=fragment[7:].lower() if fragment.startswith("sha256=") else "",
                requires_python=str(anchor.attrs.get("data-requires-python", "")),
                is_yanked="data-yanked" in anchor.attrs,
                has_metadata="data-core-metadata" in anchor.attrs,
            )
        )
    return links


def _as_url(place: str) -> str:
    return place if "://" in place else Path(place).expanduser().absolute().as_uri()


def _default_index() -> str:
    """Return pip's own default. pypi-simple's is public, but takes far longer to import."""
    try:
        from pip._internal.models.index import PyPI
    except ImportError:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        return PYPI_SIMPLE_ENDPOINT
    return PyPI.simple_url
