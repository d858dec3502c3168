"""The requirements that a `pyproject.toml` or a `pylock.toml` lists."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.spec.mistakes import suggest
from forgebuild.spec.requirement import Entry, Line, parse_entry
from forgebuild.spec.stage import Archive, PackageFile
from forgebuild.system.errors import InputError

if TYPE_CHECKING:
    from packaging import pylock

_LIST_THE_FOLDER = 'List its folder, as "." or ".[EXTRA]", which also installs the project itself.'
_SELECTION = re.compile(r'"([^"]*)" (not )?in (extras|dependency_groups)')


class _ProjectTable(msgspec.Struct, frozen=True, rename="kebab"):
    name: str = ""
    requires_python: str = ""
    dependencies: tuple[str, ...] = ()
    optional_dependencies: dict[str, tuple[str, ...]] = {}
    dynamic: tuple[str, ...] = ()


class PyProject(msgspec.Struct, frozen=True, rename="kebab"):
    project: _ProjectTable | None = None
    build_system: dict[str, Any] | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: dict[str, Any] = {}

    @classmethod
    def parse(cls, text: str, path: Path) -> "PyProject":
        return _decode(text, path, cls)  # type: ignore[no-any-return]

    def dependencies(self, extras: Sequence[str], line: Line) -> list[Entry]:
        """Return what the project requires with these extras. `line` stands for the file."""
        if not self.project or "dependencies" in self.project.dynamic:
            raise InputError(
                f"{line.origin} does not spell out dependencies in [project]", _LIST_THE_FOLDER
            )
        own = f"{self.project.name or 'unnamed'}[{','.join(extras)}]"
        return list(self._entries([own], line, ()))

    def group(self, name: str, line: Line) -> list[Entry]:
        from packaging.dependency_groups import resolve_dependency_groups
        from packaging.errors import ExceptionGroup

        if canonicalize_name(name) not in map(canonicalize_name, self.dependency_groups):
            raise InputError(
                f"{line.origin} has no group {name!r}", suggest(name, self.dependency_groups)
            )
        try:
            texts = resolve_dependency_groups(self.dependency_groups, name)
        except ExceptionGroup as error:
            raise InputError(
                f"{line.origin}: {error.exceptions[0]}", "Correct its [dependency-groups]."
            ) from error
        return list(self._entries(texts, line, ()))

    def remarks(self, names: Iterable[str], path: Path) -> list[str]:
        """Say which of these packages uv would take from another place than pip does."""
        table = self.tool.get("uv")
        sources = table.get("sources", ()) if isinstance(table, dict) else ()
        if found := ", ".join(sorted({*map(canonicalize_name, sources)}.intersection(names))):
            return [f"{path}: as with pip, [tool.uv.sources] has no effect on {found}"]
        return []

    def _entries(self, texts: Sequence[str], line: Line, trail: tuple[str, ...]) -> Iterator[Entry]:
        """Parse requirements. One on the project itself, as `all = ["me[gpu]"]`, is unfolded."""
        project = self.project or _ProjectTable()
        for text in texts:
            entry = parse_entry(text, replace(line, text=text))
            if entry.name != canonicalize_name(project.name or "unnamed"):
                yield entry
                continue
            parts = [part for part in ("", *entry.extras) if part not in trail]
            for part in parts:
                for inner in self._entries(self._part(part, line), line, (*trail, *parts)):
                    yield replace(inner, marker=_both(entry.marker, inner.marker))

    def _part(self, extra: str, line: Line) -> Sequence[str]:
        project = self.project or _ProjectTable()
        if not extra:
            return project.dependencies
        lists = {
            str(canonicalize_name(key)): each for key, each in project.optional_dependencies.items()
        }
        if extra not in lists:
            is_dynamic = "optional-dependencies" in project.dynamic
            hint = _LIST_THE_FOLDER if is_dynamic else suggest(extra, lists)
            raise InputError(f"{line.origin} lists no extra {extra!r}", hint)
        return lists[extra]


def read_pylock(
    text: str, path: Path, chosen: Sequence[str], line: Line
) -> tuple[list[Entry], str]:
    """Return the packages of a PEP 751 lock, and the marker of the machines that it is for.

    `chosen` are extras and groups of the lock, beside its default groups.
    """
    from packaging import pylock

    try:
        lock = pylock.Pylock.from_dict(_decode(text, path, dict))
    except pylock.PylockValidationError as error:
        raise InputError(f"{path} is no valid lock: {error}", "Write it again.") from error
    defaults = set(map(canonicalize_name, lock.default_groups or ()))
    known = {
        *defaults,
        *map(canonicalize_name, (*(lock.extras or ()), *(lock.dependency_groups or ()))),
    }
    for name in chosen:
        if name not in known:
            raise InputError(f"{path} has no extra or group {name!r}", suggest(name, known))

    def settled(test: re.Match[str]) -> str:
        is_chosen = canonicalize_name(test[1]) in (*chosen, *defaults)
        return 'os_name == ""' if is_chosen == bool(test[2]) else 'os_name != ""'

    entries = []
    for package in lock.packages:
        marker = _SELECTION.sub(settled, str(package.marker or ""))
        entries.append(replace(_locked_entry(package, path, line), marker=marker, is_locked=True))
    versions = (
        f'python_full_version {s.operator} "{s.version}"' for s in lock.requires_python or ()
    )
    machines = " or ".join(f"({marker})" for marker in lock.environments or ())
    return entries, _both(" and ".join(sorted(versions)), machines)


def _locked_entry(package: "pylock.Package", path: Path, line: Line) -> Entry:
    def url_of(place: Any) -> str:
        return str(place.url or (path.parent / place.path).resolve().as_uri())

    def sha256_of(file: Any) -> str:
        if "sha256" not in file.hashes:
            raise InputError(f"{path}: a file of {package.name} has no sha256", "Write it again.")
        return str(file.hashes["sha256"]).lower()

    if folder := package.directory:
        project = path.parent / folder.path / (folder.subdirectory or "")
        address = f"./{os.path.relpath(project, line.folder)}"
    elif vcs := package.vcs:
        address = f"{vcs.type}+{url_of(vcs)}@{vcs.commit_id}#subdirectory={vcs.subdirectory or '.'}"
    elif archive := package.archive:
        inside = archive.subdirectory or "."
        address = f"{url_of(archive)}#sha256={sha256_of(archive)}&subdirectory={inside}"
    else:
        listed: list[Any] = [*(package.wheels or ()), *filter(None, [package.sdist])]
        files = tuple(PackageFile(f.filename, Archive(sha256_of(f), (url_of(f),))) for f in listed)
        specifier = f"=={package.version}" if package.version else ""
        hashes = tuple(sorted(file.archive.sha256 for file in files))
        return Entry(line.origin, package.name, specifier=specifier, hashes=hashes, files=files)
    return parse_entry(text := f"{package.name} @ {address}", replace(line, text=text))


def _both(first: str, second: str) -> str:
    return f"({first}) and ({second})" if first and second else first or second


def _decode(text: str, path: Path, kind: type) -> Any:
    try:
        return msgspec.toml.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}", "Correct the file.") from error
