"""Resolves a stack's `pip` list, and the build requirements of each source in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.finder import Finder, Release
from forgebuild.pip.inputs import NeedsStackPython, PipInputs, StackPackage
from forgebuild.pip.policy import Need, Policy
from forgebuild.pip.projects import Projects, locked_releases
from forgebuild.pip.resolver import Chosen, Unresolvable, resolve
from forgebuild.pip.stages import reached, stage_name
from forgebuild.pip.target import PythonTarget
from forgebuild.pip.wheels import Interpreter, has_headers
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.lock import LockedPackage, Resolution
from forgebuild.spec.pip_list import PipList
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice, StageIdle, StepStarted
from forgebuild.system.stop import Stop
from forgebuild.system.units import numbers

# How many releases of new packages may be turned down for the sake of the old pins. Past that,
# what fitted them would be years old, and it is better to move a pin.
_PATIENCE_FOR_PINS = 12


def resolve_list(
    inputs: PipInputs,
    earlier: Resolution | None,
    fetcher: Fetcher,
    emit: Emit,
    stop: Stop,
    *,
    python: Interpreter | None = None,
    update: bool = False,
) -> Resolution:
    """Keeps the pins of `earlier` where it can, unless `update`. `python` is the stack's own."""
    version = python.version if python else _python_version(inputs, earlier)
    emit(StepStarted("pip", "resolve"))
    try:
        with TemporaryDirectory(prefix="forgebuild-pip-") as folder:
            scratch = Path(folder).resolve()
            finder = Finder(inputs.pip_list.indexes, fetcher, scratch, emit, stop)
            kept = earlier.packages if earlier and not update else ()
            known = [each for package in kept for each in package.with_tools()]
            if earlier and earlier.python != version:  # A source may ask for other things now.
                known = [replace(each, project=None) for each in known]
            projects = Projects(inputs, finder, known, python, scratch, update=update)
            target = PythonTarget(version, inputs.arch, inputs.glibc)
            has_moved = bool(earlier and earlier.resolved_for.indexes != inputs.key.indexes)
            packages = _Locking(inputs, target, kept, has_moved, finder, projects, emit).packages()
    finally:
        emit(StageIdle("pip"))
    for text in _changes(earlier.packages, packages) if earlier else ():
        emit(Notice("pip", text))
    return Resolution(inputs.key, packages, version, inputs.glibc)


def _python_version(inputs: PipInputs, earlier: Resolution | None) -> str:
    if earlier and earlier.python and earlier.resolved_for.python == inputs.key.python:
        return earlier.python
    if len(found := numbers(inputs.key.python)) < 3 or found[0] != 3:
        raise NeedsStackPython(
            f"the stack does not say which Python it has: its version is {inputs.key.python!r}",
            "Give the recipe Python's own version, as 3.11.2, or lock the list with `build`.",
        )
    return ".".join(map(str, found[:3]))


class _Locking(msgspec.Struct, frozen=True):
    inputs: PipInputs
    target: PythonTarget
    earlier: Sequence[LockedPackage]
    has_other_indexes: bool  # Than those that `earlier` came from.
    finder: Finder
    projects: Projects
    emit: Emit

    def packages(self) -> tuple[LockedPackage, ...]:
        stack = {package.name: _installed(package) for package in self.inputs.provided}
        self._refuse_to_compile(stack)
        prefix = self._choose(stack)
        self._tell_idle_extras(prefix)
        prefix |= {name: Chosen(own, (), ()) for name, own in stack.items() if name not in prefix}
        earlier: dict[str, LockedPackage] = {canonicalize_name(p.name): p for p in self.earlier}
        packages = tuple(
            self._locked(chosen, prefix, earlier.get(name), ())
            for name, chosen in prefix.items()
            if name not in stack
        )
        self._require_hashes(packages)
        return packages

    def _choose(self, stack: Mapping[str, Release]) -> dict[str, Chosen]:
        """First with the old pins held, and only if that fails with them merely preferred."""
        wanted = self.inputs.pip_list.requirements
        policy = Policy(self.target, self._options(), stack)
        pins = {
            name: [release]
            for name, (old, *_) in locked_releases(self.earlier).items()
            if (release := self._file_for_pin(old, policy))
        }
        policy = replace(policy, preferred=pins)
        if pins:
            held = {name: old for name, (old, *_) in pins.items() if self._may_stay(old, policy)}
            with suppress(Unresolvable):
                strict = replace(policy, held=held | dict(stack))
                chosen = resolve(wanted, strict, self.finder, self.projects, _PATIENCE_FOR_PINS)
                self._tell_held_back(chosen, policy)
                return chosen
        return resolve(wanted, policy, self.finder, self.projects)

    def _file_for_pin(self, old: Release, policy: Policy) -> Release | None:
        """The file that keeps a pin's version, now that options, indexes or Python may differ."""
        is_usable = not policy.objection(old, self.finder)
        must_compile = policy.options.format_of(old.name) == "no-binary"
        is_best = is_usable and (old.is_wheel or must_compile)
        if self.finder.is_offline or (is_best and not self.has_other_indexes):
            return old
        found = policy.candidates(old.name, [Need(old.name, "", f"=={old.version}")], self.finder)
        new = next((each for each in found if each.number == old.number), None)
        if new and new.file == old.file and not self.has_other_indexes:
            return old
        if new and (new.is_wheel or must_compile or not old.is_wheel):
            return new
        return None if self.has_other_indexes else old

    def _refuse_to_compile(self, stack: Mapping[str, Release]) -> None:
        own = self.inputs.pip_list
        for name in {canonicalize_name(subject) for _, subject in own.formats} & stack.keys():
            release = stack[name]
            is_compiled = release.is_wheel and not release.file.endswith("-any.whl")
            if is_compiled and own.format_of(name) == "no-binary":
                raise ForgeError(
                    f"--no-binary={name} has no effect: the stage {release.stage} installs a wheel",
                    f"Remove the option, or give [recipe.{release.stage}] a source to compile.",
                )

    def _tell_idle_extras(self, chosen: Mapping[str, Chosen]) -> None:
        """A misspelt extra would otherwise only show as a missing package, much later."""
        for entry in self.inputs.pip_list.requirements:
            if entry.extras and self.target.meets(entry.marker):
                name = entry.name or (self.projects.at(entry.address).name if entry.address else "")
                release = chosen[name].release
                text = "\n".join(self.projects.metadata(release).requires)
                known = set(
                    map(canonicalize_name, re.findall(r"extra\s*==\s*['\"]([^'\"]*)", text))
                )
                for extra in sorted(set(entry.extras) - known):
                    problem = f"{release} has no extra {extra!r}, or it adds nothing"
                    self.emit(Notice("pip", f"warning: {problem}"))

    def _options(self) -> PipList:
        """The list's, on top of those in the machine's pip configuration."""
        machine, own = self.finder.machine_options(), self.inputs.pip_list
        return replace(
            own,
            constraints=(*machine.constraints, *own.constraints),
            formats=(*machine.formats, *own.formats),
            switches=(*machine.switches, *own.switches),
        )

    def _needs(self, name: str) -> list[Need]:
        entries = self.inputs.pip_list.requirements
        own = (e for e in entries if e.name == name and self.target.meets(e.marker))
        return [Need(name, entry.origin, entry.specifier) for entry in own]

    def _may_stay(self, old: Release, policy: Policy) -> bool:
        """Whether the list, as it is now, allows it."""
        needs = (*self._needs(old.name), *policy.constraints(old.name))
        return all(need.accepts(old) for need in needs) and not policy.objection(old, self.finder)

    def _tell_held_back(self, chosen: Mapping[str, Chosen], policy: Policy) -> None:
        for name, each in chosen.items():
            if each.release.link and (needs := self._needs(name)):
                best = next(policy.candidates(name, needs, self.finder))
                if best.number and each.release.number and best.number > each.release.number:
                    why = f"{best.version} does not fit the other pins; `fetch --update` frees them"
                    self.emit(Notice("pip", f"took {each.release}, since {why}"))

    def _require_hashes(self, packages: Sequence[LockedPackage]) -> None:
        own = self.inputs.pip_list
        entries = [e for e in (*own.requirements, *own.constraints) if self.target.meets(e.marker)]
        hashed = {entry.name for entry in entries if entry.hashes}
        places = {e.address.written for e in entries if e.address and e.hashes}
        bare = [
            p
            for p in packages
            if p.sha256 and not (p.name in hashed or p.address in places or "sha256=" in p.address)
        ]
        if "require-hashes" in own.switches and bare:
            lines = (
                f"  {p.address or f'{p.name}=={p.version}'} --hash=sha256:{p.sha256}" for p in bare
            )
            raise ForgeError(
                "\n".join(["--require-hashes is given, and these have none:", *lines]),
                "If you trust the files, add these lines.",
            )

    def _locked(
        self,
        chosen: Chosen,
        prefix: Mapping[str, Chosen],
        earlier: LockedPackage | None,
        trail: tuple[str, ...],
    ) -> LockedPackage:
        """`trail` holds the packages whose builds wait for this one."""
        release = chosen.release if chosen.release.sha256 else self.finder.fetched(chosen.release)
        package = LockedPackage(
            name=release.name,
            version=release.version,
            file=release.file,
            sha256=release.sha256,
            address=release.address.written if release.address else "",
            commit=release.commit,
            extras=chosen.extras,
            needs=chosen.needs,
        )
        if release.is_wheel:
            return package
        if release.name in trail:
            raise ForgeError(
                f"{release.name} is needed to build itself: {' -> '.join([*trail, release.name])}",
                "One of these must come as a wheel. Choose a version that has one.",
            )
        trail += (release.name,)
        old_tools = {tool.name: tool for tool in earlier.tools} if earlier else {}
        tools = self._tools(chosen, prefix, list(old_tools.values()), trail)
        return replace(
            package,
            project=self.projects.project(release),
            uses=tuple(name for name, tool in tools.items() if tool.release.stage),
            tools=tuple(
                self._locked(tool, prefix, old_tools.get(name), trail)
                for name, tool in tools.items()
                if not tool.release.stage
            ),
        )

    def _tools(
        self,
        chosen: Chosen,
        prefix: Mapping[str, Chosen],
        earlier: Sequence[LockedPackage],
        trail: tuple[str, ...],
    ) -> dict[str, Chosen]:
        """A project's build requirements. Those that it takes from the prefix have a `stage`.

        It must be compiled against the very NumPy that it will run with, whichever it asks for.
        A tool such as setuptools leaves nothing behind, and may have any version.
        """
        name, project = chosen.release.name, self.projects.project(chosen.release)
        wanted = self.projects.build_requirements(name, project.build_requires)
        imported = reached(chosen.needs, {other: each.needs for other, each in prefix.items()})
        theirs = {
            other: replace(each.release, stage=each.release.stage or stage_name(other))
            for other, each in prefix.items()
            if other not in trail
        }
        asked = {entry.name for entry in wanted}
        linked = {
            other: release
            for other, release in theirs.items()
            if self._is_linked(prefix[other].release, other in imported, other in asked)
        }
        # What the stack builds may lean on the stack's own tools, as PyTorch's cpp_extension does.
        stack_built = {p.name for p in self.inputs.provided if not p.wheel}
        leans = not project.has_build_system or bool(asked & stack_built)
        preferred = locked_releases(earlier)
        for other, release in theirs.items():
            if release.address or not release.is_wheel or (leans and prefix[other].release.stage):
                preferred[other] = [release, *preferred.get(other, ())]
        limits = PipList(constraints=self.finder.machine_options().constraints)
        policy = Policy(self.target, limits, linked, frozenset(linked), preferred)
        try:
            tools = resolve(wanted, policy, self.finder, self.projects)
        except Unresolvable as error:
            raise ForgeError(
                f"cannot resolve the build requirements of {chosen.release}: {error.message}",
                f"{error.hint}\n`build_requires` in [recipe.{stage_name(name)}] replaces one.",
            ) from error
        for entry in wanted:
            own = linked.get(entry.name) if self.target.meets(entry.marker) else None
            if own and not Need(entry.name, "", entry.specifier).accepts(own):
                text = (
                    f"{name} asks for {entry.name}{entry.specifier} to build, and gets the prefix's"
                )
                self.emit(Notice("pip", f"{text} {own.version}, which it will run with"))
        return tools

    def _is_linked(self, release: Release, is_imported: bool, is_asked: bool) -> bool:
        """Whether code that is compiled with this package's help may depend on its version."""
        if release.file.endswith("-any.whl"):
            return False
        if is_imported or (release.stage and not release.file):
            return True
        return is_asked and release.is_wheel and has_headers(self.finder.path(release))


def _installed(package: StackPackage) -> Release:
    release, wheel = Release(package.name, package.version, stage=package.stage), package.wheel
    return replace(release, file=wheel.name, sha256=wheel.archive.sha256) if wheel else release


def _changes(old: Sequence[LockedPackage], new: Sequence[LockedPackage]) -> Iterator[str]:
    def labels(packages: Sequence[LockedPackage]) -> dict[str, str]:
        return {canonicalize_name(p.name): f"{p.version} {p.commit[:12]}".strip() for p in packages}

    before, after = labels(old), labels(new)
    groups = {
        "added": [f"{name} {after[name]}".strip() for name in after if name not in before],
        "moved": [
            f"{n} {before[n]} -> {after[n]}" for n in after if before.get(n, after[n]) != after[n]
        ],
        "removed": [name for name in before if name not in after],
    }
    return (f"{word} {', '.join(names)}" for word, names in groups.items() if names)
