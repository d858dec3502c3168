"""Finds out what a release requires, to run and to build.

A wheel says so. A source may only say so when its back end is run, and the stack's Python may not
exist yet, so the back end is run by forgebuild's own. That can be wrong for the stack, which is why
`check.py` looks at what was really built.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import unquote

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.backend import Backend
from forgebuild.pip.checkout import make_checkout
from forgebuild.pip.finder import Finder, UnreadableIndex
from forgebuild.pip.inputs import NeedsStackPython, PipInputs, stage_name
from forgebuild.pip.policy import Policy
from forgebuild.pip.release import Release
from forgebuild.pip.resolver import entries_in, resolve
from forgebuild.pip.target import PythonTarget
from forgebuild.pip.wheels import Interpreter, interpreter_at
from forgebuild.spec import python_project
from forgebuild.spec.lock import LockedPackage, Project
from forgebuild.spec.pip_list import PipList
from forgebuild.spec.python_project import BuildSystem, Metadata
from forgebuild.spec.requirement import Address, Entry, for_lock
from forgebuild.spec.stage import Folder, Repository
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.variables import assign

_PATIENCE_FOR_TOOLS = 20
_MOST_LINES_SHOWN = 15
_OWN_FOLDER = re.compile(r"\{root:uri\}|file:///\$\{PROJECT_ROOT\}")  # As Hatch and PDM write it.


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
        """Start from `earlier`, the lock's packages and tools. `update` moves git's refs."""
        self._inputs, self._finder, self._earlier = inputs, finder, earlier
        self._stack_python, self._scratch, self._update = python, scratch, update
        self.folder = inputs.selection.lock.parent
        self._addressed: dict[Address, Release] = {}
        # These two are by file and address, since a release at an address has no name at first.
        self._trees: dict[object, Path] = {}
        self._sources: dict[object, tuple[Metadata, Project]] = {}

    def at(self, address: Address) -> Release:
        # One place may be spelled in several ways. The list's first stands for them all.
        listed = (entry.address for entry in self._inputs.pip_list.requirements if entry.address)
        same = (each for each in listed if replace(each, written=address.written) == address)
        address = next(same, address)
        if address not in self._addressed:
            release = self._finder.at(address, update=self._update)
            if release.file and not release.sha256:
                known = (p.sha256 for p in self._earlier if p.address == address.written)
                release = replace(release, sha256=next(known, ""))
            found = self.metadata(release)
            name = canonicalize_name(found.name)
            self._addressed[address] = replace(release, name=name, version=found.version)
        return self._addressed[address]

    def metadata(self, release: Release) -> Metadata:
        if release.stage and not release.file:
            return self._published_metadata(release)
        if release.is_wheel:
            return self._finder.wheel_metadata(release)
        if known := self._known(release):
            return known[0]
        with _blaming(release):  # The back end need not run for a release that is turned down.
            declared = python_project.declared_metadata(self._tree(release))
            if declared and declared.is_certain:
                return self._with_real_places(declared, release)
        return self._source(release)[0]

    def project(self, release: Release) -> Project:
        return self._source(release)[1]

    def build_requirements(self, name: str, declared: Iterable[str]) -> list[Entry]:
        """Parse what a build needs. The stack's `build_requires` replace those of the same name."""
        stage = stage_name(name)
        own = list(entries_in(self._inputs.build_requires.get(stage, ()), f"[recipe.{stage}]"))
        theirs = entries_in(declared, f"the build of {name or 'a project'}")
        return [*(e for e in theirs if e.name not in {each.name for each in own}), *own]

    def _published_metadata(self, release: Release) -> Metadata:
        """Find the extras of a package that the stack builds: any wheel of that version tells."""
        public = release.number.public if release.number else ""
        for other in self._finder.listed(release.name).get(public, ()):
            if other.is_wheel:
                return self.metadata(other)
        return Metadata(release.name, release.version, ())

    def _source(self, release: Release) -> tuple[Metadata, Project]:
        if known := self._known(release):
            return known
        with _blaming(release):
            found = self._sources[release.identity[1:]] = self._examine(release)
        return found

    def _known(self, release: Release) -> tuple[Metadata, Project] | None:
        """Return what this run or the lock has found out. The lock lacks addresses' passwords."""
        if found := self._sources.get(release.identity[1:]):
            return found
        written = release.address.written if release.address else ""
        for old in self._earlier:
            project, is_same_place = old.project, (old.address, old.file) == (written, release.file)
            if project and is_same_place and project.digest == self._digest(release):
                texts = (*project.requires, *project.build_requires)
                if self._finder.is_offline or not any("://" in text for text in texts):
                    metadata = Metadata(
                        old.name, old.version, project.requires, project.requires_python
                    )
                    return metadata, project
        return None

    def _digest(self, release: Release) -> str:
        if release.address and not (release.file or release.commit):
            return release.address.digest
        return release.commit or self._finder.checksum(release)

    def _tree(self, release: Release) -> Path:
        """Unpack a source, and return its project's folder."""
        if (key := release.identity[1:]) not in self._trees:
            self._trees[key] = Path(mkdtemp(dir=self._scratch), "source")
            self._finder.unpack(release, self._trees[key])
        tree = self._trees[key] / (release.address.subdirectory if release.address else "")
        if not python_project.is_project(tree):
            raise ForgeError(
                "it has neither pyproject.toml nor setup.py",
                "Give the project's own folder. In an address, add #subdirectory=DIR.",
            )
        return tree

    def _examine(self, release: Release) -> tuple[Metadata, Project]:
        tree, top = self._tree(release), self._trees[release.identity[1:]]
        compiles, system = python_project.compiles(tree), python_project.build_system(tree)
        requires = list((system or BuildSystem()).requires)
        if not system:
            listed = {entry.name for entry in self._inputs.pip_list.requirements} - {release.name}
            imported = map(canonicalize_name, python_project.setup_imports(tree))
            requires += sorted(listed.intersection(imported))
        if description := self._finder.describe(release):
            make_checkout(top, description)
        metadata = python_project.declared_metadata(tree)
        stated = metadata or python_project.literal_metadata(tree)
        name = release.name or canonicalize_name(stated.name if stated else "")
        more = python_project.setup_requirements(tree)
        try:
            backend = self._backend(name, requires, tree, top.parent, is_lean=bool(stated))
            more = backend.requirements()
            if not (metadata and metadata.is_certain):
                metadata = backend.metadata(top.parent, may_build=not metadata) or metadata
        except (Stopped, UnreadableIndex):
            raise
        except ForgeError as error:
            if not stated:
                raise self._unreadable(error) from error
        metadata = metadata or stated
        assert metadata
        metadata = self._with_real_places(metadata, release)
        project = Project(
            digest=self._digest(release),
            requires=tuple(map(for_lock, metadata.requires)),
            requires_python=metadata.requires_python,
            build_requires=tuple(dict.fromkeys((*requires, *more))),
            has_build_system=bool(system),
            compiles=compiles,
            describe=description,
        )
        return metadata, project

    def _with_real_places(self, metadata: Metadata, release: Release) -> Metadata:
        """Point each requirement on a folder beside the project at that, and not into our copy."""
        top = self._trees[release.identity[1:]]

        def corrected(found: re.Match[str]) -> str:
            path = Path(os.path.normpath(unquote(found[1])))
            if not path.is_relative_to(self._scratch):
                return found[0]
            return self._real_place(os.path.relpath(path, top), release)

        own = self._tree(release).as_uri()
        texts = (_OWN_FOLDER.sub(own, text) for text in metadata.requires)
        requires = (re.sub(r"@\s*file://([^\s;]+)", corrected, text) for text in texts)
        return replace(metadata, requires=tuple(requires))

    def _real_place(self, inside: str, release: Release) -> str:
        """Return `@ ADDRESS` for a folder of a source, in a form that holds on another machine."""
        source = release.address.source if release.address else None
        if isinstance(source, Folder):
            return f"@ ./{os.path.relpath(source.path / inside, self.folder)}"
        if isinstance(source, Repository):
            return f"@ git+{source.url}@{source.ref}#subdirectory={inside}"
        raise ForgeError(
            f"it requires the folder {inside} of its own archive", "Unpack it, and list the folder."
        )

    def _backend(
        self, name: str, requires: list[str], tree: Path, folder: Path, *, is_lean: bool
    ) -> Backend:
        """Return a back end for reading metadata, with those of its tools that have wheels.

        If the project's files state its metadata anyway, it `is_lean`: it lacks the packages that
        the list names, as they may be large.
        """
        python = self._stack_python or interpreter_at(sys.executable)
        (links := folder / "wheels").mkdir()
        for tool in self._tools(name, requires, tree, python, is_lean=is_lean):
            (links / Path(tool.file).name).symlink_to(self._finder.path(tool))
        env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1", "PIP_NO_INDEX": "1"}
        if self._stack_python:
            env["PATH"] = f"{Path(python.program).parent}:{env['PATH']}"
        for change in self._inputs.changes_to(stage_name(name)):
            env = assign(env, change.build.env.items())
        backend = Backend(tree, python, env, is_quiet=True)
        return backend.with_tools(sorted(links.iterdir()), folder / "tools")

    def _tools(
        self, name: str, requires: list[str], tree: Path, python: Interpreter, *, is_lean: bool
    ) -> list[Release]:
        inputs, listed = self._inputs, self._inputs.pip_list.requirements
        provided = inputs.provided_names
        # Another torch or NumPy would be a long download, and only for asking a question.
        absent = {package.name for package in inputs.provided if not package.is_pure}
        if is_lean:
            absent |= {entry.name for entry in listed} - provided
        if self._stack_python and not python_project.build_system(tree):
            absent |= provided
        # What the list names is fetched in the list's version, which is needed anyway.
        named = {entry.name for entry in entries_in(requires, name)} - provided
        limits = (
            *self._finder.machine_options().constraints,
            *(e for e in listed if e.name in named),
        )
        preferred = locked_releases(self._earlier)
        # A project without the table is built with the stack's own tools, and a mirror has those.
        if self._finder.is_offline or not python_project.build_system(tree):
            for package in inputs.provided:
                if package.is_pure:
                    preferred.setdefault(package.name, []).append(
                        replace(package.release, stage="")
                    )
        policy = Policy(
            PythonTarget.of_this_machine(python.version),
            self._finder,
            PipList(constraints=limits, choices=(("only-binary", ":all:"),)),
            held={each: Release(each, "", stage="the stack") for each in absent},
            overruled=frozenset(absent),
            preferred=preferred,
        )
        wanted = [
            entry
            for entry in self.build_requirements(name, requires)
            if not entry.address and any(policy.candidates(entry.name, []))
        ]
        chosen = resolve(wanted, policy, self, _PATIENCE_FOR_TOOLS)
        return [tool.release for tool in chosen.values() if tool.release.is_wheel]

    def _unreadable(self, error: ForgeError) -> ForgeError:
        said = [f"  {line}" for line in error.message.splitlines() if line.strip()]
        heading = "its back end fails when asked what it requires:"
        message = "\n".join([heading, *said[-_MOST_LINES_SHOWN:]])
        if self._stack_python:
            return ForgeError(message, error.hint or "Fix the project, as `pip wheel` would need.")
        return NeedsStackPython(
            message,
            "A native `forgebuild build` can ask with the stack's own Python. To lock ahead of it, "
            "state the name and dependencies in its pyproject.toml, or spell them out in setup().",
        )


def locked_releases(packages: Iterable[LockedPackage]) -> dict[str, list[Release]]:
    """Return those of the packages that came from an index, by name."""
    releases: dict[str, list[Release]] = {}
    for package in packages:
        if not package.address:
            name = canonicalize_name(package.name)
            release = Release(name, package.version, package.file, package.sha256)
            releases.setdefault(name, []).append(release)
    return releases


@contextmanager
def _blaming(release: Release) -> Iterator[None]:
    try:
        yield
    except (Stopped, UnreadableIndex):
        raise
    except ForgeError as error:
        error.message = f"{release}: {error.message}"
        raise
