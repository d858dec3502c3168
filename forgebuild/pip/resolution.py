"""Resolves a stack's `pip` list, and says where the result is not what pip would give."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.build_tools import BuildTools
from forgebuild.pip.explain import Unresolvable
from forgebuild.pip.finder import Finder
from forgebuild.pip.inputs import NeedsStackPython, PipInputs
from forgebuild.pip.policy import Policy
from forgebuild.pip.projects import Projects, locked_releases
from forgebuild.pip.release import Need, Release
from forgebuild.pip.resolver import Chosen, resolve
from forgebuild.pip.target import PythonTarget
from forgebuild.pip.wheels import interpreter_at
from forgebuild.plan.builders import python as python_builder
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.lock import LockedPackage, Resolution
from forgebuild.spec.pip_list import PipList
from forgebuild.spec.project_lists import PyProject
from forgebuild.spec.requirement import Entry
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice, StageIdle, StepStarted
from forgebuild.system.files import to_text
from forgebuild.system.stop import Stop
from forgebuild.system.units import numbers

# How many releases of new packages may be turned down for the sake of the old pins. Past that,
# what fitted them would be years old, and it is better to move a pin.
_PATIENCE_FOR_PINS = 12
# Nothing is compiled against these, so the list may put other versions in the prefix.
_REPLACEABLE = python_builder.BUILDER.build_depends


def resolve_list(
    inputs: PipInputs,
    earlier: Resolution | None,
    fetcher: Fetcher,
    emit: Emit,
    stop: Stop,
    *,
    python: Path | str | None = None,
    update: bool = False,
) -> Resolution:
    """Resolve the list, keeping the pins of `earlier` where it can, unless `update` is given.

    `python` is the stack's own, if that is built already.
    """
    interpreter = interpreter_at(python) if python else None
    version = interpreter.version if interpreter else _python_version(inputs, earlier)
    kept = earlier.packages if earlier and not update else ()
    known = [each for package in kept for each in package.with_tools()]
    if earlier and earlier.python != version:  # A source may ask for other things now.
        known = [replace(each, project=None) for each in known]
    has_moved = bool(earlier and earlier.resolved_for.indexes != inputs.key.indexes)
    target = PythonTarget(version, inputs.arch, inputs.glibc)
    emit(StepStarted("pip", "resolve"))
    try:
        with TemporaryDirectory(prefix="forgebuild-pip-") as folder:
            scratch = Path(folder).resolve()
            with closing(Finder(inputs.pip_list, fetcher, scratch, emit, stop)) as finder:
                projects = Projects(inputs, finder, known, interpreter, scratch, update=update)
                locking = _Locking(inputs, target, kept, has_moved, finder, projects, emit)
                packages = locking.packages()
    finally:
        emit(StageIdle("pip"))
    if earlier:
        for text in _changes(earlier.packages, packages):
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
        stack = {package.name: package.release for package in self.inputs.provided}
        self._refuse_to_compile(stack)
        self._refuse_foreign_locks()
        held = {name: release for name, release in stack.items() if name not in _REPLACEABLE}
        tools = {name: [release] for name, release in stack.items() if name in _REPLACEABLE}
        policy = Policy(self.target, self.finder, self._options(), held, preferred=tools)
        chosen = self._choose(policy)
        for text in (*self.inputs.pip_list.remarks, *self._remarks(chosen, policy)):
            self.emit(Notice("pip", text))
        prefix = chosen | {name: Chosen(own) for name, own in stack.items() if name not in chosen}
        build = BuildTools(self.inputs, self.target, prefix, self.finder, self.projects, self.emit)
        earlier = {str(canonicalize_name(package.name)): package for package in self.earlier}
        packages = tuple(
            build.locked(each, earlier.get(name))
            for name, each in chosen.items()
            if not each.release.stage
        )
        self._require_hashes(packages)
        return packages

    def _choose(self, policy: Policy) -> dict[str, Chosen]:
        """Resolve with the old pins held, and only if that fails with them merely preferred."""
        wanted = self.inputs.pip_list.requirements
        pins = {
            name: release
            for name, (old, *_) in locked_releases(self.earlier).items()
            if name not in policy.held and (release := self._file_for_pin(old, policy))
        }
        preferred = {name: [pin, *policy.preferred.get(name, ())] for name, pin in pins.items()}
        policy = replace(policy, preferred={**policy.preferred, **preferred})
        if held := {name: pin for name, pin in pins.items() if self._may_stay(pin, policy)}:
            with suppress(Unresolvable):
                strict = replace(policy, held={**held, **policy.held})
                return resolve(wanted, strict, self.projects, _PATIENCE_FOR_PINS)
        return resolve(wanted, policy, self.projects)

    def _file_for_pin(self, old: Release, policy: Policy) -> Release | None:
        """Return the file that keeps a pin's version, now that options or Python may differ."""
        must_compile = policy.options.format_of(old.name) == "no-binary"
        is_best = not policy.objection(old) and (old.is_wheel or must_compile)
        if self.finder.is_offline or (is_best and not self.has_other_indexes):
            return old
        found = policy.candidates(old.name, [Need(old.name, "", f"=={old.version}")])
        new = next((each for each in found if each.number == old.number), None)
        if new and new.file == old.file and not self.has_other_indexes:
            return old
        if new and (new.is_wheel or must_compile or not old.is_wheel):
            return new
        return None if self.has_other_indexes else old

    def _may_stay(self, old: Release, policy: Policy) -> bool:
        """Say whether the list, as it is now, allows a pin. A tool's never holds a package back."""
        own = (entry for entry in self._listed() if entry.name == old.name)
        needs = [*(Need(e.name, e.origin, e.specifier) for e in own), *policy.constraints(old.name)]
        is_allowed = all(need.accepts(old) for need in needs) and not policy.objection(old)
        return is_allowed and old.name not in _REPLACEABLE

    def _listed(self) -> list[Entry]:
        return [e for e in self.inputs.pip_list.requirements if self.target.meets(e.marker)]

    def _options(self) -> PipList:
        """Return the list's options, on top of those in the machine's pip configuration."""
        machine, own = self.finder.machine_options(), self.inputs.pip_list
        return replace(
            own,
            constraints=(*machine.constraints, *own.constraints),
            choices=(*machine.choices, *own.choices),
            switches=(*machine.switches, *own.switches),
        )

    def _remarks(self, chosen: Mapping[str, Chosen], policy: Policy) -> Iterator[str]:
        for name, each in chosen.items():
            release = each.release
            if name in self.inputs.provided_names and not release.stage:
                yield f"the prefix gets {release} in place of the stack's own"
            if not release.link:  # It was no new choice.
                continue
            if why := self._why_not_newer(each, policy):
                yield f"took {release}, since {why}"
            if why := self._held_by_machine(each, policy):
                yield f"took {release}, since {why}"
            asking = [need for need in each.demands if need.names_a_prerelease]
            if asking and release.number and release.number.is_prerelease:
                why = f"{asking[0].asker} needs {asking[0]}"
                yield f"took the pre-release {release}, as pip does, since {why}"
            if not (release.is_wheel or policy.options.format_of(name)):
                older = Need(name, "", f"<{release.version.partition('+')[0]}")
                others = policy.candidates(name, [*each.demands, older])
                if wheel := next((other for other in others if other.is_wheel), None):
                    yield (
                        f"{release} is built from source, as it has no wheel for {self.target}. "
                        f"--only-binary={name} would take {wheel.version}"
                    )
        kept = [each.release for name, each in chosen.items() if name in policy.held]
        if built := [str(release) for release in kept if not release.file]:
            yield f"these stay as the stack builds them: {', '.join(built)}"
        yield from self._idle_extras(chosen)
        yield from self._idle_uv_sources(chosen)

    def _why_not_newer(self, chosen: Chosen, policy: Policy) -> str | None:
        """Say what holds a package below the newest release that the others would accept."""
        release = chosen.release
        newest = next((r for r in policy.candidates(release.name, chosen.demands) if r.link), None)
        if not (newest and newest.number and release.number and newest.number > release.number):
            return None
        alone = Entry("the list", release.name, chosen.extras, f"=={newest.version}")
        try:
            resolve([alone], policy, self.projects)
        except Unresolvable as error:
            is_own = error.summary.startswith(f"{newest} ")
            return error.summary if is_own else f"for {newest.version}, {error.summary}"
        except ForgeError:  # Its source cannot be read, which says nothing of the cause.
            pass
        if self.earlier:
            return f"{newest.version} does not fit the other pins; `fetch --update` frees them"
        return f"{newest.version} does not fit the other packages"

    def _held_by_machine(self, chosen: Chosen, policy: Policy) -> str | None:
        """Say which newer release pip's configuration rules out, as no file of the user's tells."""
        name, machine = chosen.release.name, self.finder.machine_options()
        limits = [f"{e} at {e.origin}" for e in machine.constraints if e.name == name]
        if option := machine.format_of(name):
            limits.append(option)
        if "prefer-binary" in machine.switches:
            limits.append("prefer-binary")
        if not limits:
            return None
        free = replace(policy, options=self.inputs.pip_list, preferred={})
        newest, allowed = (
            next((r.number for r in each.candidates(name, chosen.demands) if r.link), None)
            for each in (free, policy)
        )
        if not (newest and allowed and newest > allowed):
            return None
        return f"this machine's pip configuration rules out {newest}: {', '.join(limits)}"

    def _idle_extras(self, chosen: Mapping[str, Chosen]) -> Iterator[str]:
        """Warn of a misspelt extra, which would otherwise show as a missing package, much later."""
        for entry in (entry for entry in self._listed() if entry.extras):
            name = entry.name or (self.projects.at(entry.address).name if entry.address else "")
            release = chosen[name].release
            text = "\n".join(self.projects.metadata(release).requires)
            known = set(map(canonicalize_name, re.findall(r"extra\s*==\s*['\"]([^'\"]*)", text)))
            for extra in sorted(set(entry.extras) - known):
                yield f"warning: {release} has no extra {extra!r}, or it adds nothing"

    def _idle_uv_sources(self, chosen: Mapping[str, Chosen]) -> Iterator[str]:
        """Name what came from an index, though a listed folder tells uv to take it elsewhere."""
        from_index = {name for name, each in chosen.items() if not each.release.address}
        for folder in (e.address.path for e in self._listed() if e.address and e.address.path):
            if (path := folder / "pyproject.toml").is_file():
                yield from PyProject.parse(to_text(path.read_bytes()), path).remarks(
                    from_index, path
                )

    def _refuse_to_compile(self, stack: Mapping[str, Release]) -> None:
        own = self.inputs.pip_list
        for name in {str(canonicalize_name(subject)) for _, subject in own.choices} & stack.keys():
            release = stack[name]
            is_compiled = release.is_wheel and not release.file.endswith("-any.whl")
            if is_compiled and own.format_of(name) == "no-binary":
                raise ForgeError(
                    f"--no-binary={name} has no effect: the stage {release.stage} installs a wheel",
                    f"Remove the option, or give [recipe.{release.stage}] a source to compile.",
                )

    def _refuse_foreign_locks(self) -> None:
        for file, marker in self.inputs.pip_list.conditions:
            if not self.target.meets(marker):
                raise ForgeError(
                    f"{file} is for {marker}, and this is {self.target}",
                    "Write it again for this Python, or choose another with [recipe.python].",
                )

    def _require_hashes(self, packages: Sequence[LockedPackage]) -> None:
        own = self.inputs.pip_list
        if "require-hashes" not in own.switches:
            return
        entries = [e for e in own.entries if self.target.meets(e.marker)]
        hashed = {entry.name for entry in entries if entry.hashes}
        places = {entry.address.written for entry in entries if entry.address and entry.hashes}
        lines = [
            f"{p.address or f'{p.name}=={p.version}'} --hash=sha256:{p.sha256}"
            for p in packages
            if p.sha256 and not (p.name in hashed or p.address in places or "sha256=" in p.address)
        ]
        if lines:
            raise ForgeError(
                "\n  ".join(["--require-hashes is given, and these have none:", *lines]),
                "If you trust the files, add these lines.",
            )


def _changes(old: Sequence[LockedPackage], new: Sequence[LockedPackage]) -> Iterator[str]:
    def labels(packages: Sequence[LockedPackage]) -> dict[str, str]:
        return {canonicalize_name(p.name): f"{p.version} {p.commit[:12]}".strip() for p in packages}

    before, after = labels(old), labels(new)
    moved = [name for name in after if name in before and before[name] != after[name]]
    groups = {
        "added": [f"{name} {after[name]}".strip() for name in after if name not in before],
        "moved": [f"{name} {before[name]} -> {after[name]}" for name in moved],
        "removed": [name for name in before if name not in after],
    }
    return (f"{word} {', '.join(names)}" for word, names in groups.items() if names)
