"""Which of a stack's pinned sources have a newer release on PyPI or in Debian."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from forgebuild.pip.release import version_in
from forgebuild.pip.target import PythonTarget
from forgebuild.plan.builders import python
from forgebuild.plan.plan import Plan
from forgebuild.sources import debian, pypi
from forgebuild.sources.access import Access, Unavailable
from forgebuild.spec.stage import Archive, Repository, Stage, UnlockedList, Wheels
from forgebuild.spec.versions import order
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop
from forgebuild.system.units import numbers

_PAGES_AT_ONCE = 4
# What Debian adds to the version of a tarball that it has packed anew.
_REPACKED = re.compile(r"[.+~-](dfsg|ds|repack)[\d.]*")
_PRERELEASE = re.compile(r"~(a|b|alpha|beta|pre|rc)[\d.]*$")


class Pin(msgspec.Struct, frozen=True):
    """A source of a stage, and what its registry has."""

    stage: str
    name: str  # In the registry.
    pinned: str
    registry: Literal["pypi", "debian"] | None = None
    # `unchecked` has no registry to ask. For `unknown`, the registry could not be read.
    state: Literal["current", "outdated", "unchecked", "unknown"] = "unchecked"
    newest: str | None = None
    source: str | None = None  # Of the newest, as `recipe add-version` takes it.
    note: str = ""


class Outdated(msgspec.Struct, frozen=True):
    pins: list[Pin]
    problems: list[str]  # The indexes that could not be read.


def find_outdated(plan: Plan, debian_releases: Sequence[str], stop: Stop) -> Outdated:
    """Compare each pin with its registry's index."""
    access = Access.of(plan.profile)
    pins = [pair for stage in plan.stages.values() for pair in _pins(stage)]
    interpreter = next((s for s in plan.stages.values() if s.name in python.BUILDER.depends), None)
    python_version = ".".join(map(str, numbers(interpreter.version)[:3])) if interpreter else ""

    def page(project: tuple[str, pypi.Client]) -> tuple[list[pypi.Link], list[str]]:
        stop.check()
        return project[1].links(project[0])

    def project_of(pin: Pin, archive: Archive) -> tuple[str, pypi.Client]:
        return pin.name, pypi.Client(archive.indexes, access)

    projects = list(dict.fromkeys(project_of(p, a) for p, a in pins if a and p.registry == "pypi"))
    with ThreadPoolExecutor(_PAGES_AT_ONCE) as pool:
        pages = dict(zip(projects, pool.map(page, projects), strict=True))
    in_debian = [pin for pin, _ in pins if pin.registry == "debian"]
    packages, debian_problems = _search_debian(in_debian, debian_releases, access, stop)

    judged = []
    for pin, archive in pins:
        is_whole = True
        if pin.registry == "debian":
            pin, is_whole = _against_debian(pin, packages), not debian_problems
        elif pin.registry == "pypi" and archive:
            links, problems = pages[project_of(pin, archive)]
            pin, is_whole = _against_pypi(pin, archive, links, python_version), not problems
        if not is_whole and pin.state != "outdated":
            pin = replace(pin, state="unknown", note="an index could not be read")
        judged.append(pin)
    problems = [text for _, texts in pages.values() for text in texts]
    problems += [without_secrets(f"Debian: {text}") for text in debian_problems]
    return Outdated(list(dict.fromkeys(judged)), list(dict.fromkeys(problems)))


def _pins(stage: Stage) -> Iterator[tuple[Pin, Archive | None]]:
    """Yield the stage's pins, each with its archive. A folder is pinned to nothing."""
    for placed in stage.sources:
        if placed.dir == ".":
            own = Pin(stage.name, stage.name, stage.version)
        else:
            own = Pin(stage.name, placed.dir, "")
        match source := placed.source:
            case Archive():
                yield _archive_pin(own, source), source
            case Repository():
                yield replace(own, pinned=source.ref, note="it comes from git"), None
            case UnlockedList():
                note = "the pip list is not locked; run `forgebuild fetch`"
                yield replace(own, pinned="", note=note), None
            case Wheels(files=files):
                for file in files:
                    name = pypi.project_name(file.archive.pypi or file.name.partition("-")[0])
                    pin = Pin(stage.name, name, version_in(file.name, name) or "")
                    yield _archive_pin(pin, file.archive), file.archive


def _archive_pin(pin: Pin, archive: Archive) -> Pin:
    if archive.pypi:
        return replace(pin, name=pypi.project_name(archive.pypi), registry="pypi")
    if not archive.debian:
        return replace(pin, note="it comes from an address, and no registry")
    pin = replace(pin, name=debian.package_name(archive.debian))
    if version := debian.upstream_version(archive.debian):
        return replace(pin, pinned=_as_upstream(version), registry="debian")
    return replace(pin, note="the file is not a package's main tarball")


def _against_pypi(
    pin: Pin, archive: Archive, links: Sequence[pypi.Link], python_version: str
) -> Pin:
    """Judge a pin by its file's checksum, since a recipe's version is only a label."""
    files = [(Version(v), link) for link in links if (v := version_in(link.file, pin.name))]
    own = [(version, link) for version, link in files if link.sha256 == archive.sha256]
    try:
        pinned = own[0][0] if own else Version(pin.pinned)
    except InvalidVersion:
        return replace(pin, note="no index lists its file")
    pin = replace(pin, pinned=str(pinned))
    if not files:
        return replace(pin, note="no index lists it")
    notes = ["its file was yanked"] if any(link.is_yanked for _, link in own) else []
    newer = [
        (version, link)
        for version, link in files
        # A local version, as 2.1+cpu, is another build of the same release.
        if Version(version.public) > Version(pinned.public)
        and not link.is_yanked
        and (pinned.is_prerelease or not version.is_prerelease)
    ]
    if not newer:
        return replace(pin, state="current", newest=pin.pinned, note="; ".join(notes))
    newest = max(version for version, _ in newer)
    if python_version:
        target = PythonTarget.of_this_machine(python_version)
        fitting = max((v for v, link in newer if target.runs(link.requires_python)), default=pinned)
        if fitting < newest:
            notes.append(f"{fitting} is the last for Python {python_version}")
    source = f"{pin.name}=={newest}"
    return replace(pin, state="outdated", newest=str(newest), source=source, note="; ".join(notes))


def _search_debian(
    pins: Sequence[Pin], releases: Sequence[str], access: Access, stop: Stop
) -> tuple[list[debian.SourcePackage], list[str]]:
    if not pins:
        return [], []
    pattern = "|".join(rf"{re.escape(_family(pin.name, pin.pinned))}[\d.]*" for pin in pins)
    with TemporaryDirectory(prefix="forgebuild-") as folder:
        try:
            index = Path(folder, "index")
            return debian.search(pattern, releases, index, access, lambda *_: stop.check())
        except Unavailable as problem:
            return [], [str(problem)]


def _against_debian(pin: Pin, packages: Sequence[debian.SourcePackage]) -> Pin:
    family = _family(pin.name, pin.pinned)
    files = {
        _as_upstream(package.version): package.file
        for package in packages
        if package.name == pin.name or _family(package.name, package.version) == family
    }
    if not files:
        return replace(pin, note="no release of Debian that was read has it")
    final = (version for version in files if not _PRERELEASE.search(version))
    newest = max((pin.pinned, *final), key=order)
    if newest == pin.pinned:
        return replace(pin, state="current", newest=newest)
    short = files[newest].rpartition("/")[2]
    file = short if debian.pool_path(short) == files[newest] else files[newest]
    return replace(pin, state="outdated", newest=newest, source=f"debian:{file}")


def _family(name: str, version: str) -> str:
    """Drop the series that some names end in, so that python3.11 leads on to python3.13."""
    stem = name.rstrip("0123456789.")
    series = numbers(name.removeprefix(stem))
    return stem if numbers(version)[: len(series)] == series else name


def _as_upstream(version: str) -> str:
    """Drop what Debian adds to a version. It writes 2.0+really1.9 when it has had to go back."""
    return _REPACKED.sub("", version.rpartition("really")[2])
