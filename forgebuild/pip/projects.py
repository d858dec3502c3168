"""Finds out what a release requires, to run and to build.

A wheel says so. A source may only say so when its back end is run, and the stack's Python may not
exist yet, so the back end is run by forgebuild's own. That can be wrong for the stack, which is why
`check.py` looks at what was really built.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import mkdtemp

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.backend import Backend
from forgebuild.pip.finder import Finder, Release
from forgebuild.pip.inputs import NeedsStackPython, PipInputs
from forgebuild.pip.policy import Policy
from forgebuild.pip.resolver import entries_in, resolve
from forgebuild.pip.stages import stage_name
from forgebuild.pip.target import PythonTarget
from forgebuild.pip.wheels import Interpreter, interpreter_at
from forgebuild.spec import python_project
from forgebuild.spec.lock import LockedPackage, Project
from forgebuild.spec.pip_list import Address, Entry, PipList
from forgebuild.spec.python_project import BuildSystem, Metadata
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.files import remove


class Projects:
    def __init__(
        self,
        inputs: PipInputs,
        finder: Finder,
        earlier: Sequence[LockedPackage],
        python: Interpreter | None,
        scratch: Path,
        *,
        update: bool,
    ) -> None:
        """`earlier` is what the lock had, tools included. `update` moves git's refs."""
        self._inputs, self._finder, self._earlier = inputs, finder, earlier
        self._stack_python, self._scratch = python, scratch
        self._addressed: dict[Address, Release] = {}
        self._wheels: dict[object, Metadata] = {}
        self._sources: dict[object, tuple[Metadata, Project]] = {}
        self._update = update

    def at(self, address: Address) -> Release:
        if address not in self._addressed:
            release = self._finder.at(address, update=self._update)
            if release.file and not release.sha256:
                known = (p.sha256 for p in self._earlier if p.address == address.written)
                release = replace(release, sha256=next(known, ""))
            found = self.metadata(release)
            named = replace(release, name=canonicalize_name(found.name), version=found.version)
            if release.identity in self._sources:
                self._sources[named.identity] = self._sources[release.identity]
            self._addressed[address] = named
        return self._addressed[address]

    def metadata(self, release: Release) -> Metadata:
        if release.stage and not release.file:
            return self._published_metadata(release)
        if not release.is_wheel:
            return self._source(release)[0]
        if release.identity not in self._wheels:
            self._wheels[release.identity] = self._finder.wheel_metadata(release)
        return self._wheels[release.identity]

    def project(self, release: Release) -> Project:
        return self._source(release)[1]

    def build_requirements(self, name: str, declared: Iterable[str]) -> list[Entry]:
        """The stack's `build_requires` take the place of the project's of the same name."""
        stage = stage_name(name)
        own = list(entries_in(self._inputs.build_requires.get(stage, ()), f"[recipe.{stage}]"))
        theirs = entries_in(declared, f"the build of {name or 'a project'}")
        return [*(e for e in theirs if e.name not in {each.name for each in own}), *own]

    def _published_metadata(self, release: Release) -> Metadata:
        """For the extras of a package that the stack builds: any wheel of that version tells."""
        public = release.number.public if release.number else ""
        for other in self._finder.listed(release.name):
            if other.is_wheel and other.version == public:
                return self.metadata(other)
        return Metadata(release.name, release.version, ())

    def _source(self, release: Release) -> tuple[Metadata, Project]:
        if release.identity not in self._sources:
            self._sources[release.identity] = self._recalled(release) or self._read(release)
        return self._sources[release.identity]

    def _digest(self, release: Release) -> str:
        if release.file or not (release.address and release.address.path):
            return release.commit or self._finder.fetched(release).sha256
        return python_project.metadata_digest(release.address.path / release.address.subdirectory)

    def _recalled(self, release: Release) -> tuple[Metadata, Project] | None:
        place = (release.address.written if release.address else "", self._digest(release))
        for old in self._earlier:
            if old.project and (old.address, old.project.digest) == place:
                python = old.project.requires_python
                return Metadata(old.name, old.version, old.project.requires, python), old.project
        return None

    def _read(self, release: Release) -> tuple[Metadata, Project]:
        folder = Path(mkdtemp(dir=self._scratch))
        try:
            return self._examine(release, self._finder.unpack(release, folder / "source"), folder)
        except Stopped:
            raise
        except ForgeError as error:
            raise type(error)(f"{release}: {error.message}", error.hint) from error
        finally:
            remove(folder)

    def _examine(self, release: Release, tree: Path, folder: Path) -> tuple[Metadata, Project]:
        if not python_project.is_project(tree):
            raise ForgeError(
                "it has neither pyproject.toml nor setup.py",
                "Give the project's own folder. In an address, add #subdirectory=DIR.",
            )
        system = python_project.build_system(tree)
        requires = list((system or BuildSystem()).requires)
        if not system:
            listed = {entry.name for entry in self._inputs.pip_list.requirements} - {release.name}
            requires += sorted(
                listed & set(map(canonicalize_name, python_project.setup_imports(tree)))
            )
        metadata = python_project.declared_metadata(tree)
        has_version = bool(metadata and metadata.version)
        scm_version = "" if has_version else self._finder.version_from_tags(release)
        more = python_project.setup_requirements(tree)
        stated = metadata or python_project.literal_metadata(tree)
        try:
            name = release.name or canonicalize_name(stated.name if stated else "")
            backend = self._backend(
                name, requires, tree, folder / "tools", scm_version, bool(stated)
            )
            more = backend.requirements()
            metadata = metadata or backend.metadata(folder)
        except Stopped:
            raise
        except ForgeError as error:
            if not (metadata := stated):
                raise self._unreadable(error) from error
        project = Project(
            digest=self._digest(release),
            requires=metadata.requires,
            requires_python=metadata.requires_python,
            build_requires=tuple(dict.fromkeys((*requires, *more))),
            has_build_system=bool(system),
            compiles=python_project.compiles(tree),
            scm_version=scm_version,
        )
        return metadata, project

    def _backend(
        self, name: str, requires: list[str], tree: Path, folder: Path, version: str, is_lean: bool
    ) -> Backend:
        """With those of its tools that have wheels. A lean one lacks what the list names."""
        inputs, python = self._inputs, self._stack_python or interpreter_at(sys.executable)
        # Another torch or NumPy would be a long download, and only for asking a question.
        absent = {p.name for p in inputs.provided if not p.is_pure}
        if is_lean:
            absent |= {entry.name for entry in inputs.pip_list.requirements}
        if self._stack_python and not python_project.build_system(tree):
            absent |= {package.name for package in inputs.provided}
        # What the list names is fetched in the list's version, which is needed anyway.
        named = {entry.name for entry in entries_in(requires, name)} - {
            p.name for p in inputs.provided
        }
        own = (e for e in inputs.pip_list.requirements if e.name in named)
        limits = (*self._finder.machine_options().constraints, *own)
        policy = Policy(
            PythonTarget.of_this_machine(python.version),
            PipList(constraints=limits, formats=(("only-binary", ":all:"),)),
            held={each: Release(each, "", stage="the stack") for each in absent},
            overruled=frozenset(absent),
            preferred=locked_releases(self._earlier),
        )
        wanted = [
            entry
            for entry in self.build_requirements(name, requires)
            if not entry.address and any(policy.candidates(entry.name, [], self._finder))
        ]
        chosen = resolve(wanted, policy, self._finder, self, 20)
        (wheels := folder.with_name("wheels")).mkdir()
        for tool in chosen.values():
            if tool.release.is_wheel:
                (wheels / Path(tool.release.file).name).symlink_to(self._finder.path(tool.release))
        env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1", "PIP_NO_INDEX": "1"}
        if self._stack_python:
            env["PATH"] = f"{Path(python.program).parent}:{env['PATH']}"
        backend = Backend.prepare(tree, python, sorted(wheels.iterdir()), folder, env, version)
        return replace(backend, is_quiet=True)

    def _unreadable(self, error: ForgeError) -> ForgeError:
        said = [f"  {line}" for line in error.message.splitlines() if line.strip()][-15:]
        message = "\n".join(["its back end fails when asked what it requires:", *said])
        if self._stack_python:
            return ForgeError(message, error.hint or "Fix the project, as `pip wheel` would need.")
        return NeedsStackPython(
            message,
            "`forgebuild build` can ask with the stack's own Python. To fetch ahead of it, state "
            "the name and dependencies in its pyproject.toml, or spell them out in setup().",
        )


def locked_releases(packages: Iterable[LockedPackage]) -> dict[str, list[Release]]:
    """Those that came from an index, by name."""
    releases: dict[str, list[Release]] = {}
    for package in packages:
        if not package.address:
            name = canonicalize_name(package.name)
            release = Release(name, package.version, package.file, package.sha256)
            releases.setdefault(name, []).append(release)
    return releases
