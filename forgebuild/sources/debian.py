"""Source tarballs from a Debian mirror: the one that the user names, or those of the host's apt.

A mirror keeps only what a release lists. Debian's snapshot archive keeps what has left.
"""

import email
import lzma
import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from forgebuild.sources import web
from forgebuild.sources.access import Access, TransientError, Unavailable
from forgebuild.system.events import OnBytes
from forgebuild.system.programs import run_program

# apt's own downloader honours its proxies and credentials, and needs no root.
_HELPER = "/usr/lib/apt/apt-helper"
_ABSENT = re.compile(r"\b404 +\w|No such file|File not found")
_SNAPSHOTS = "Acquire::Snapshots::URI::Origin::Debian"  # apt's setting, from version 2.7 on.
_FIRST_SNAPSHOT_YEAR = 2021
_NO_MIRROR = (
    "this machine has no apt with a mirror. Give a Debian mirror's address, the one that holds "
    "pool/, as FORGEBUILD_DEBIAN_MIRROR or as debian_mirror in the profile"
)


class SourcePackage(msgspec.Struct, frozen=True):
    name: str
    version: str  # Upstream's.
    file: str  # Upstream's tarball, as a path from `pool/`.
    sha256: str


def download(file: str, to: Path, access: Access, on_bytes: OnBytes) -> None:
    access.allow_registry()
    if access.debian_mirror:
        _from_named(access.debian_mirror, pool_path(file), to, on_bytes)
        return
    problems = []
    for mirror in dict.fromkeys(mirror for mirror, _ in _apt_suites()):
        try:
            _through_apt(mirror, pool_path(file), to, on_bytes)
            return
        except Unavailable as problem:
            problems.append(str(problem))
    raise Unavailable("; ".join(problems))


def download_snapshot(file: str, to: Path, access: Access, on_bytes: OnBytes) -> None:
    """Look in the pool as it was at the start of each quarter, from the latest back.

    The archive is not among this machine's registries, so `access` is asked about it.
    """
    template, today = _snapshot_template(), date.today()
    for year in range(today.year, _FIRST_SNAPSHOT_YEAR - 1, -1):
        for day in (date(year, month, 1) for month in (10, 7, 4, 1)):
            if day > today:
                continue
            root = template.replace("@SNAPSHOTID@", f"{day:%Y%m%d}T000000Z").rstrip("/")
            try:
                web.download(f"{root}/{pool_path(file)}", to, on_bytes, access.allow)
                return
            except TransientError:
                raise  # The caller waits, and asks again.
            except Unavailable as problem:
                if not _ABSENT.search(str(problem)):
                    raise Unavailable(f"{root}: {problem}") from problem
    raise Unavailable(f"none since {_FIRST_SNAPSHOT_YEAR} has it")


def _snapshot_template() -> str:
    """Ask apt for the archive's address. An older Debian has it beside its own home page."""
    if os.path.exists(_HELPER):
        setting = run_program(["apt-config", "dump", "--format", "%v", _SNAPSHOTS]).stdout
        if "@SNAPSHOTID@" in setting:
            return setting
    with suppress(OSError, KeyError):
        system = platform.freedesktop_os_release()
        if system["ID"] == "debian":
            domain = urlsplit(system["HOME_URL"]).netloc.removeprefix("www.")
            return f"https://snapshot.{domain}/archive/debian/@SNAPSHOTID@"
    raise Unavailable("this machine does not know their address")


def find_package(name: str, index: Path, access: Access, on_bytes: OnBytes) -> SourcePackage:
    """Look a source package up, in the host's release or else in stable. `index` is scratch."""
    packages, problems = search(re.escape(name), (), index, access, on_bytes)
    if not packages:
        raise Unavailable("; ".join([f"Debian has no source package named {name}", *problems]))
    return packages[0]


def search(
    pattern: str, releases: Sequence[str], index: Path, access: Access, on_bytes: OnBytes
) -> tuple[list[SourcePackage], list[str]]:
    """Return the source packages whose names match, and the problem with each unread index.

    With no `releases`, it looks in the host's and in stable. apt's configuration may name
    repositories that carry no sources, so an absent index counts only if no other can serve.
    """
    access.allow_registry()
    own = _suites(access)
    mirrors = dict.fromkeys(mirror for mirror, _ in own)
    named = [(mirror, suite) for suite in releases or ["stable"] for mirror in mirrors]
    packages: list[SourcePackage] = []
    problems, absent, read = [], [], set()
    for mirror, suite in dict.fromkeys(named if releases else own + named):
        try:
            packages += _packages_matching(
                pattern, _read_index(mirror, suite, index, access, on_bytes)
            )
            read.add(suite)
        except Unavailable as problem:
            if _ABSENT.search(str(problem)):
                absent.append(suite)
            else:
                problems.append(f"{suite}: {problem}")
    if releases or not read:
        problems += [f"{s}: no mirror has it" for s in dict.fromkeys(absent) if s not in read]
    return packages, problems


def upstream_version(file: str) -> str | None:
    """Return the version in the name of a package's main tarball, or None for any other file."""
    # A package of Debian's own has a single tarball, without `.orig`.
    found = re.fullmatch(r"[^_]+_(.+?)(\.orig)?\.tar\.\w+", file.rpartition("/")[2])
    return found[1] if found and not re.search(r"\.(debian$|orig-)", found[1]) else None


def package_name(file: str) -> str:
    return file.rpartition("/")[2].partition("_")[0]


def pool_path(file: str) -> str:
    """Return the path of a file of the main pool. A whole path from `pool/` stays as it is."""
    if file.startswith("pool/"):
        return file
    name, package = file.rpartition("/")[2], package_name(file)
    initial = package[:4] if package.startswith("lib") else package[:1]
    return f"pool/main/{initial}/{package}/{name}"


def _suites(access: Access) -> list[tuple[str, str]]:
    return [(access.debian_mirror, "stable")] if access.debian_mirror else _apt_suites()


def _read_index(mirror: str, suite: str, index: Path, access: Access, on_bytes: OnBytes) -> bytes:
    get = _from_named if access.debian_mirror else _through_apt
    index.unlink(missing_ok=True)
    get(mirror, f"dists/{suite}/main/source/Sources.xz", index, on_bytes)
    try:
        return b"\n\n" + lzma.decompress(index.read_bytes())
    except (lzma.LZMAError, EOFError) as error:
        raise Unavailable(f"its index is damaged: {error}") from error


def _packages_matching(pattern: str, entries: bytes) -> Iterator[SourcePackage]:
    """Yield the last entry first, since an index lists a package's versions in rising order."""
    for name, entry in reversed(
        re.findall(rb"\n\nPackage: (%s)\n((?:.+\n)*.+)" % pattern.encode(), entries)
    ):
        fields = email.message_from_bytes(entry)
        for sha256, file in re.findall(
            r"([0-9a-f]{64}) \d+ (\S+)", fields["Checksums-Sha256"] or ""
        ):
            if version := upstream_version(file):
                yield SourcePackage(name.decode(), version, f"{fields['Directory']}/{file}", sha256)


def _from_named(mirror: str, path: str, to: Path, on_bytes: OnBytes) -> None:
    """Download with no address refused, since the user has made this mirror a registry."""
    root = mirror if "://" in mirror else Path(mirror).expanduser().absolute().as_uri()
    web.download(f"{root.rstrip('/')}/{path}", to, on_bytes, lambda url: None)


def _through_apt(mirror: str, path: str, to: Path, on_bytes: OnBytes) -> None:
    to.unlink(missing_ok=True)  # apt would take it for the whole file.
    # As root, apt would otherwise switch to a user who cannot write to the state folder.
    argv = [_HELPER, "-qq", "-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3"]
    done = run_program([*argv, "download-file", f"{mirror.rstrip('/')}/{path}", to])
    if done.status:
        raise Unavailable(done.complaint.partition("\n")[0])
    on_bytes(size := to.stat().st_size, size)


def _apt_suites() -> list[tuple[str, str]]:
    """List each mirror in apt's configuration, with a release that is taken from it."""
    argv = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    lines = run_program(argv).stdout.splitlines() if os.path.exists(_HELPER) else []
    suites = [(mirror, suite) for mirror, _, suite in (line.partition(" ") for line in lines)]
    if not suites:
        raise Unavailable(_NO_MIRROR)
    return list(dict.fromkeys(suites))
