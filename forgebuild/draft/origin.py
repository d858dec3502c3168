"""From what the user typed to a fetched source, and the `[source]` table that names it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import msgspec

from forgebuild.sources import debian, pypi, web
from forgebuild.sources.access import Access, Unavailable, without_secrets
from forgebuild.sources.archives import unpack
from forgebuild.sources.downloads import tree_digest
from forgebuild.sources.lock import Lock
from forgebuild.sources.repositories import Repositories
from forgebuild.spec.stage import Repository
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import file_digest, real_path
from forgebuild.system.stop import Stop
from forgebuild.system.units import numbers

_ARCHIVE = re.compile(r"(\.orig)?\.(tar(\.\w+)?|tgz|zip)$")


class Origin(msgspec.Struct, frozen=True):
    name: str
    version: str
    source: dict[str, object]
    tree: Path
    wheel: dict[str, str] | None = None  # The same release, ready-made for any Python.


def fetch_origin(given: str, ref: str | None, access: Access, scratch: Path, stop: Stop) -> Origin:
    is_path = given.startswith((".", "/", "~")) or (":" not in given and _ARCHIVE.search(given))
    if is_path and (folder := real_path(given)).is_dir() and not _is_repository(folder):
        return Origin(folder.name, "0", {"path": os.path.relpath(folder, "recipes")}, folder)
    address = real_path(given).as_uri() if is_path else given.removeprefix("git+")
    try:
        if given.startswith("debian:"):
            debian.download(file := given.removeprefix("debian:"), scratch / "file")
            return _unpacked(file, {"debian": file}, scratch, stop)
        if _ARCHIVE.search(path := address.partition("?")[0]) and not ref:
            web.download(address, scratch / "file", lambda *_: stop.check(), access.allow)
            return _unpacked(
                unquote(path), {"url": re.sub(r"(?<=://)[^/]*@", "", address)}, scratch, stop
            )
        if ":" in address:
            return _from_git(Repository(address, ref or "HEAD"), access, scratch, stop)
        return _from_index(given, scratch, stop)
    except Unavailable as problem:
        raise ForgeError(
            without_secrets(f"cannot fetch {given}: {problem}"), "Check the name or the address."
        ) from problem


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() or (folder / "objects").is_dir()


def _unpacked(path: str, location: dict[str, object], scratch: Path, stop: Stop) -> Origin:
    file = path.rpartition("/")[2]
    unpack(scratch / "file", file, scratch / "tree", stop)
    source = location | {"sha256": file_digest(scratch / "file")}
    if "/archive/" in path:  # A forge packs these on request, and not always to the same bytes.
        source["tree_sha256"] = tree_digest(scratch / "file", file, stop)
    found = re.fullmatch(r"(?:(.+?)[-_])?v?(\d[\w.+-]*)", stem := _ARCHIVE.sub("", file))
    name, version = found.groups() if found else (stem, "0")
    project = path.partition("/archive/")[0].rpartition("/")[2]
    return Origin(name or project, version, source, scratch / "tree")


def _from_git(source: Repository, access: Access, scratch: Path, stop: Stop) -> Origin:
    repositories = Repositories(scratch / "git", Lock(scratch / "forge.lock"), access, stop)
    commit = repositories.fetch(source)
    repositories.export(source, commit, scratch / "tree")
    name = re.split(r"[/:]", source.url.rstrip("/"))[-1].removesuffix(".git")
    version = found[0] if (found := re.search(r"\d+(\.\d+)+", source.ref)) else commit[:7]
    table = {
        "git": without_secrets(source.url),
        "ref": commit if source.ref == "HEAD" else source.ref,
    }
    return Origin(name, version, dict(table), scratch / "tree")


def _from_index(requirement: str, scratch: Path, stop: Stop) -> Origin:
    if not (found := re.fullmatch(r"(\w[\w.-]*)(?:(?:==|@)(\w[\w.+!]*))?", requirement)):
        raise InputError(
            f"{requirement!r} is no source", "Give a URL, a git repository, NAME or NAME==VERSION."
        )
    name, files = found[1], pypi.files_of(found[1])
    sdists = {_ARCHIVE.sub("", f).rpartition("-")[2]: f for f in files if _ARCHIVE.search(f)}
    final = [version for version in sdists if re.fullmatch(r"[\d.]+(\.post\d+)?", version)]
    if (version := found[2] or max(final, key=numbers, default="")) not in sdists:
        raise Unavailable(f"the index has no sdist of it{version and f' at {version}'}")
    pypi.download(name, files[sdists[version]], scratch / "file", lambda *_: stop.check())
    origin = _unpacked(sdists[version], {"pypi": name}, scratch, stop)
    pure = {
        f: sha
        for f, sha in files.items()
        if re.search(rf"-{re.escape(version)}-\S*py3-none-any", f)
    }
    return Origin(name, version, origin.source, origin.tree, pure or None)
