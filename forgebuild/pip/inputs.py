"""All that a stack's `pip` list is resolved from, and whether a lock still covers it."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.release import Release
from forgebuild.pip.target import PythonTarget
from forgebuild.plan.builders import python
from forgebuild.plan.layers import Target
from forgebuild.plan.plan import Plan
from forgebuild.spec.lock import (
    PIP_STAGES,
    ListedPackages,
    LockedPackage,
    Pins,
    Resolution,
    ResolveInputs,
    read_pins,
)
from forgebuild.spec.pip_list import read_pip_list
from forgebuild.spec.python_project import addressed_requirements
from forgebuild.spec.requirement import Address, Line, parse_address, parse_entry
from forgebuild.spec.selection import Selection
from forgebuild.spec.stack import Adjustment
from forgebuild.spec.stage import Archive, Folder, PackageFile, Stage, Wheels
from forgebuild.spec.submitted import in_submitted_source
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest
from forgebuild.system.units import numbers

WHEELS_STAGE = f"{PIP_STAGES}packages"


class NeedsStackPython(ForgeError):
    """The list can only be resolved once the rest of the stack is built."""


class StackPackage(msgspec.Struct, frozen=True):
    """A Python package that one of the stack's recipes installs."""

    name: str
    version: str
    stage: str
    wheel: PackageFile | None  # None if the stack builds it.

    @property
    def is_pure(self) -> bool:
        return bool(self.wheel and self.wheel.name.endswith("-any.whl"))

    @property
    def release(self) -> Release:
        file, sha256 = (self.wheel.name, self.wheel.archive.sha256) if self.wheel else ("", "")
        return Release(self.name, self.version, file, sha256, stage=self.stage)


class PipInputs(ListedPackages, frozen=True):
    selection: Selection
    target: Target
    glibc: str
    build_requires: dict[str, tuple[str, ...]]  # The stack's own, by stage.
    wanted: tuple[str, ...]  # The stack's other stages.
    provided: tuple[StackPackage, ...]
    key: ResolveInputs

    @property
    def provided_names(self) -> set[str]:
        return {package.name for package in self.provided}

    def changes_to(self, stage: str) -> list[Adjustment]:
        changes = (file.stack.recipe.get(stage) for file in self.selection.lineage)
        return [change for change in changes if change]

    def earlier(self, pins: Pins) -> Resolution | None:
        """Return what a lock holds for this stack and machine, whatever it was resolved from."""
        return pins.pip.get(self.selection.name, {}).get(self.arch)

    def covered_by(self, pins: Pins) -> Resolution | None:
        found = self.earlier(pins)
        if not found or numbers(found.glibc) > numbers(self.glibc):
            return None
        return found if found.resolved_for == self.key else None

    def meets(self, marker: str, extra: str = "") -> bool:
        """Say whether a marker holds for the Python and the machine that the lock is for."""
        assert self.resolution
        return PythonTarget(self.resolution.python, self.arch, self.glibc).meets(marker, extra)

    def address_of(self, package: LockedPackage) -> Address | None:
        """Return a package's address as the user wrote it, since the lock holds no credential."""
        if not package.address:
            return None
        same = [address for address in self._addresses() if address.written == package.address]
        digest = package.project.digest if package.project else package.sha256
        if len(same) > 1:  # Two stacks may each list `.`.
            for address in same:
                is_file = isinstance(address.source, Archive) and address.source.sha256 == digest
                if is_file or address.digest == digest:
                    return address
        lock = self.selection.lock
        line = Line(package.address, str(lock), lock.parent)
        return same[0] if same else parse_address(package.address, line)

    def _addresses(self) -> Iterator[Address]:
        """Yield those in the list, and those that its local projects require."""
        for entry in self.pip_list.entries:
            if not entry.address:
                continue
            yield entry.address
            if isinstance(entry.address.source, Folder) and (folder := entry.address.path):
                for text in addressed_requirements(in_submitted_source(folder)):
                    line = Line(text, str(folder), folder, is_literal=True)
                    if address := parse_entry(text, line).address:
                        yield address


def stage_name(package: str) -> str:
    name = f"{PIP_STAGES}{canonicalize_name(package)}"
    return f"{name}-package" if name == WHEELS_STAGE else name


def inputs_of(plan: Plan) -> PipInputs:
    assert isinstance(plan.pip, PipInputs)
    return plan.pip


def pip_inputs(selection: Selection, target: Target, of_recipes: Plan) -> PipInputs:
    """Gather the list, the stack's own packages and, if it covers them, the lock."""
    recipes, files = of_recipes.delivered, selection.lineage
    lines = [Line(text, file.origin, file.path.parent) for file in files for text in file.stack.pip]
    pip_list = read_pip_list(lines)
    build_requires: dict[str, tuple[str, ...]] = {}
    for name, change in (pair for file in files for pair in file.stack.recipe.items()):
        if change.build_requires:
            build_requires[name] = (*build_requires.get(name, ()), *change.build_requires)
    provided = [package for stage in recipes for package in _packages(stage)]
    entries = pip_list.entries
    settings = (
        sorted(map(str, pip_list.constraints)),
        sorted(entry.hashes for entry in entries if entry.hashes),
        pip_list.choices,
        pip_list.switches,
        build_requires,
    )
    key = ResolveInputs(
        requirements=tuple(sorted(map(str, pip_list.requirements))),
        local_metadata=tuple(
            sorted(e.address.digest for e in entries if e.address and e.address.path)
        ),
        python=next(
            (stage.version for stage in recipes if stage.name in python.BUILDER.depends), ""
        ),
        provided=tuple(sorted(f"{package.name}=={package.version}" for package in provided)),
        settings=data_digest(settings)[:16],
        indexes=pip_list.index_names,
    )
    inputs = PipInputs(
        pip_list=pip_list,
        arch=target.machine.arch,
        resolution=None,
        selection=selection,
        target=target,
        glibc=selection.profile.glibc or target.machine.libc,
        build_requires=build_requires,
        wanted=of_recipes.wanted,
        provided=tuple(replace(p, name=canonicalize_name(p.name)) for p in provided),
        key=key,
    )
    return replace(inputs, resolution=inputs.covered_by(read_pins(selection.lock)))


def _packages(stage: Stage) -> Iterator[StackPackage]:
    sets = [placed.source for placed in stage.sources if isinstance(placed.source, Wheels)]
    wheels = {"==".join(file.name.split("-")[:2]): file for each in sets for file in each.files}
    pins = stage.provides or tuple(wheels)
    if not pins and stage.build.system in ("python", "scikit-build"):
        pins = (f"{stage.name}=={stage.version}",)
    for pin in pins:
        name, _, version = pin.partition("==")
        yield StackPackage(name, version, stage.name, wheels.get(pin))
