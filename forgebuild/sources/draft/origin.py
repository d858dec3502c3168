"""From what the user typed to a fetched source, and the `[source]` table that names it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from forgebuild.sources import debian, pypi, web
from forgebuild.sources.access import Access, Unavailable
from forgebuild.sources.archives import is_archive, unpack
from forgebuild.sources.downloads import tree_digest
from forgebuild.sources.draft.project import asks_git_for_version, declared_version
from forgebuild.sources.lock import Lock
from forgebuild.sources.repositories import Repositories, commit_of
from forgebuild.spec.catalog import root_of
from forgebuild.spec.stage import Repository
from forgebuild.spec.versions import matches, order
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import file_digest, real_path
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop

_SUFFIX = r"(\.orig)?\.(tar(\.\w+)?|tgz|tbz2?|txz|zip)"
_ARCHIVE = re.compile(rf"{_SUFFIX}$")
_ARCHIVE_IN_ADDRESS = re.compile(rf"[^/?&=#]+{_SUFFIX}(?=$|[/?&#])")
_FINAL = re.compile(r"[\d.]+(\.post\d+)?")


class DraftSource(msgspec.Struct, frozen=True):
    name: str
    version: str
    source: dict[str, object]
    tree: Path
    wheel: dict[str, str] | None = None  # The same release, ready-made for any Python.


def fetch_origin(
    given: str, ref: str | None, access: Access, scratch: Path, stop: Stop
) -> DraftSource:
    is_path = given.startswith((".", "/", "~")) or (":" not in given and _ARCHIVE.search(given))
    if is_path and (folder := real_path(given)).is_dir() and not _is_repository(folder):
        source: dict[str, object] = {"path": str(folder)}
        return DraftSource(folder.name, declared_version(folder) or "0", source, folder)
    address = real_path(given).as_uri() if is_path else given.removeprefix("git+")
    may_be_file = address.startswith(("http:", "https:", "file:")) and not (
        ref or given.startswith("git+")
    )
    try:
        if given.startswith("debian:"):
            return _from_debian(given.removeprefix("debian:"), access, scratch, stop)
        if ":" not in address:
            return _from_index(given, scratch, stop)
        if may_be_file and _ARCHIVE_IN_ADDRESS.search(address):
            web.download(address, scratch / "file", lambda *_: stop.check(), access.allow)
            return _downloaded(address, scratch, stop)
        try:
            return _from_git(Repository(address, ref or "HEAD"), access, scratch, stop)
        except ForgeError:
            if may_be_file and _gives_an_archive(address, access, scratch, stop):
                return _downloaded(address, scratch, stop)
            raise
    except Unavailable as problem:
        raise ForgeError(
            without_secrets(f"cannot fetch {given}: {problem}"), "Check the name or the address."
        ) from problem


def as_written_in(file: Path, source: dict[str, object]) -> dict[str, object]:
    """Name a local source from the file that will hold it, so that the project can be moved.

    An archive or a repository outside the project keeps its whole path.
    """
    file, written = real_path(file), dict(source)
    if "path" in source:
        written["path"] = os.path.relpath(str(source["path"]), file.parent)
    for key in ("url", "git"):
        path = web.local_path(str(source.get(key, "")))
        if path and path.is_relative_to(root_of(file)):
            relative = os.path.relpath(path, file.parent)
            written[key] = relative if relative.startswith("../") else f"./{relative}"
    return written


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() or all((folder / n).exists() for n in ("objects", "HEAD"))


def _gives_an_archive(address: str, access: Access, scratch: Path, stop: Stop) -> bool:
    try:
        web.download(address, scratch / "file", lambda *_: stop.check(), access.allow)
    except Unavailable:
        return False
    return is_archive(scratch / "file")


def _downloaded(address: str, scratch: Path, stop: Stop) -> DraftSource:
    found = _ARCHIVE_IN_ADDRESS.search(unquote(address))
    file = found[0] if found else address.partition("?")[0].rstrip("/").rpartition("/")[2]
    location: dict[str, object] = {"url": re.sub(r"(?<=://)[^/]*@", "", address)}
    origin = _unpacked(file, location, scratch, stop)
    project, is_from_forge, _ = address.replace("/-/", "/").partition("/archive/")
    if is_from_forge:  # A forge packs these on request, and not always to the same bytes.
        origin.source["tree_sha256"] = tree_digest(scratch / "file", file, stop)
    return msgspec.structs.replace(origin, name=origin.name or project.rpartition("/")[2])


def _unpacked(file: str, location: dict[str, object], scratch: Path, stop: Stop) -> DraftSource:
    unpack(scratch / "file", file, tree := scratch / "tree", stop)
    source = location | {"sha256": file_digest(scratch / "file")}
    stem = _ARCHIVE.sub("", file).replace("~", "-")
    found = re.fullmatch(r"(?:([^_]+)_|(.+?)[-_])?v?(\d[\w.+-]*)", stem)
    if not found:
        return DraftSource(stem, declared_version(tree) or "0", source, tree)
    return DraftSource(found[1] or found[2] or "", found[3], source, tree)


def _from_debian(wanted: str, access: Access, scratch: Path, stop: Stop) -> DraftSource:
    """Fetch `wanted`, which is a file in the pool or the name of a source package."""
    package = None
    if not _ARCHIVE.search(wanted):
        package = debian.find_package(wanted, scratch / "index", access, lambda *_: stop.check())
        short = package.file.rpartition("/")[2]
        wanted = short if debian.pool_path(short) == package.file else package.file
    try:
        debian.download(wanted, scratch / "file", access, lambda *_: stop.check())
    except Unavailable as problem:
        if not package:
            raise
        raise ForgeError(
            without_secrets(f"Debian lists {wanted}, but the mirror did not give it: {problem}"),
            "Name another mirror in FORGEBUILD_DEBIAN_MIRROR, or give `new` the project's own URL.",
        ) from problem
    if package and file_digest(scratch / "file") != package.sha256:
        raise Unavailable(f"{wanted} does not have the checksum that Debian's index gives")
    return _unpacked(wanted.rpartition("/")[2], {"debian": wanted}, scratch, stop)


def _from_git(source: Repository, access: Access, scratch: Path, stop: Stop) -> DraftSource:
    repositories = Repositories(scratch / "git", Lock(scratch / "forge.lock"), access, stop)
    commit = commit_of(pin := repositories.fetch(source))
    repositories.export(source, pin, tree := scratch / "tree")
    tag, distance = repositories.nearest_tag(source, commit) or ("", 0)
    numbered = re.search(r"\d+([._]\d+)+([\w.+-]*)|\d+$", tag)
    tagged = numbered[0].replace("_", ".") if numbered else None
    if tagged and not distance:
        version = tagged
    else:
        version = declared_version(tree) or f"{tagged or 0}+g{commit[:7]}"
    table: dict[str, object] = {
        "git": without_secrets(source.url),
        "ref": commit if source.ref == "HEAD" else source.ref,
    }
    if asks_git_for_version(tree):
        table["describe"] = (
            tag if re.fullmatch(r"\w[\w.+-]*", tag) and not distance else f"v{version}"
        )
    name = re.split(r"[/:]", source.url.rstrip("/"))[-1].removesuffix(".git")
    return DraftSource(name, version, table, tree)


def newest_release(name: str, bounds: str, python: str) -> str | None:
    """Find the newest sdist that is within the bounds, not yanked, and runs on that Python."""
    versions = (
        _ARCHIVE.sub("", link.file).rpartition("-")[2]
        for link in pypi.Client().links(name)[0]
        if _ARCHIVE.search(link.file) and not link.is_yanked and _runs_on(link, python)
    )
    fitting = (v for v in versions if _FINAL.fullmatch(v) and (not bounds or matches(v, bounds)))
    return max(fitting, key=order, default=None)


def _runs_on(link: pypi.Link, python: str) -> bool:
    try:
        return python in SpecifierSet(link.requires_python)
    except InvalidSpecifier:
        return True


def _from_index(requirement: str, scratch: Path, stop: Stop) -> DraftSource:
    if not (found := re.fullmatch(r"(\w[\w.-]*)(?:(?:==|@)(\w[\w.+!]*))?", requirement)):
        raise InputError(
            f"{requirement!r} is no source", "Give a URL, a git repository, NAME or NAME==VERSION."
        )
    name, files = found[1], pypi.files_of(found[1])
    sdists = {_ARCHIVE.sub("", f).rpartition("-")[2]: f for f in files if _ARCHIVE.search(f)}
    final = [version for version in sdists if _FINAL.fullmatch(version)]
    if (version := found[2] or max(final, key=order, default="")) not in sdists:
        raise Unavailable(f"the index has no sdist of it{version and f' at {version}'}")
    pypi.download(name, files[sdists[version]], scratch / "file", lambda *_: stop.check())
    origin = _unpacked(sdists[version], {"pypi": name}, scratch, stop)
    pure = {
        f: sha
        for f, sha in files.items()
        if re.search(rf"-{re.escape(version)}-\S*py3-none-any", f)
    }
    return DraftSource(name, version, origin.source, origin.tree, pure or None)
