"""All that a stack's `pip` list is resolved from, and whether a lock still covers it."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.target import PythonTarget
from forgebuild.plan.builders import python
from forgebuild.plan.layers import Target
from forgebuild.plan.plan import Plan
from forgebuild.spec.lock import (
    ListedPackages,
    LockedPackage,
    Pins,
    Resolution,
    ResolveInputs,
    read_pins,
)
from forgebuild.spec.pip_list import Address, Line, read_pip_list
from forgebuild.spec.python_project import (
    checkout_version,
    metadata_digest,
    reads_tags,
)
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Archive, Folder, Indexes, PackageFile, Stage, Wheels
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest
from forgebuild.system.secrets import without_secrets
from forgebuild.system.units import numbers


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


class PipInputs(ListedPackages, frozen=True):
    selection: Selection
    target: Target
    glibc: str
    build_requires: dict[str, tuple[str, ...]]  # The stack's own, by stage.
    wanted: tuple[str, ...]  # The stack's other stages.
    provided: tuple[StackPackage, ...]
    key: ResolveInputs

    def earlier(self, pins: Pins) -> Resolution | None:
        """What a lock holds for this stack and machine, whatever it was resolved from."""
        return pins.pip.get(self.selection.name, {}).get(self.arch)

    def covered_by(self, pins: Pins) -> Resolution | None:
        found = self.earlier(pins)
        if not found or numbers(found.glibc) > numbers(self.glibc):
            return None
        return found if found.resolved_for == self.key else None

    def meets(self, marker: str, extra: str = "") -> bool:
        """Whether a marker holds for the Python and the machine that the lock is for."""
        assert self.resolution
        return PythonTarget(self.resolution.python, self.arch, self.glibc).meets(marker, extra)

    def address_of(self, package: LockedPackage) -> Address | None:
        """As the list has it. Two stacks may each list `.`, so a folder is known by its digest."""
        entries = (*self.pip_list.requirements, *self.pip_list.constraints)
        same = [e.address for e in entries if e.address and e.address.written == package.address]
        digest = package.project.digest if package.project else package.sha256
        for address in same if len(same) > 1 else ():
            if address.path and digest in (
                metadata_digest(address.path / address.subdirectory),
                address.source.sha256 if isinstance(address.source, Archive) else "",
            ):
                return address
        return next(iter(same), None)


def inputs_of(plan: Plan) -> PipInputs:
    assert isinstance(plan.pip, PipInputs)
    return plan.pip


def pip_inputs(selection: Selection, target: Target, of_recipes: Plan) -> PipInputs:
    """Gather the list, the stack's own packages and, if it covers them, the lock."""
    recipes, machine = of_recipes.delivered, target.machine
    files = selection.lineage
    lines = [Line(text, file.origin, file.path.parent) for file in files for text in file.stack.pip]
    pip_list = read_pip_list(lines)
    build_requires: dict[str, tuple[str, ...]] = {}
    for name, change in (pair for file in files for pair in file.stack.recipe.items()):
        if change.build_requires:
            build_requires[name] = (*build_requires.get(name, ()), *change.build_requires)
    provided = [package for stage in recipes for package in _packages(stage)]
    pins = tuple(sorted(f"{package.name}=={package.version}" for package in provided))
    version = next((s.version for s in recipes if s.name in python.BUILDER.depends), "")
    entries = (*pip_list.requirements, *pip_list.constraints)
    addresses = [entry.address for entry in entries if entry.address]
    settings = (
        sorted(map(str, pip_list.constraints)),
        sorted(entry.hashes for entry in entries if entry.hashes),
        pip_list.formats,
        pip_list.switches,
        build_requires,
    )
    inputs = PipInputs(
        selection=selection,
        target=target,
        resolution=None,
        arch=machine.arch,
        glibc=selection.profile.glibc or machine.libc,
        pip_list=pip_list,
        build_requires=build_requires,
        wanted=of_recipes.wanted,
        provided=tuple(replace(p, name=canonicalize_name(p.name)) for p in provided),
        key=ResolveInputs(
            tuple(sorted(map(str, pip_list.requirements))),
            tuple(sorted(metadata_digest(a.path / a.subdirectory) for a in addresses if a.path)),
            version,
            pins,
            data_digest(settings)[:16],
            _index_names(pip_list.indexes),
        ),
    )
    if not (resolution := inputs.covered_by(read_pins(selection.lock))):
        return inputs
    packages = tuple(_with_current_tags(p, inputs.address_of(p)) for p in resolution.packages)
    return replace(inputs, resolution=replace(resolution, packages=packages))


def _index_names(indexes: Indexes) -> tuple[str, ...]:
    """The same on another machine: with no credential, and a folder by its name alone."""
    urls = filter(None, (indexes.index_url, *indexes.extra_index_urls, *indexes.find_links))
    names = (without_secrets(url).rstrip("/") for url in urls)
    return tuple(name.rpartition("/")[2] if name.startswith("file:") else name for name in names)


def _with_current_tags(package: LockedPackage, address: Address | None) -> LockedPackage:
    """A folder's version moves with its commits. The lock's serves for a copy without `.git`."""
    project, source = package.project, address.source if address else None
    if not (project and project.scm_version and reads_tags(project.build_requires)):
        return package
    version = checkout_version(source.path) if isinstance(source, Folder) else ""
    return replace(package, project=replace(project, scm_version=version)) if version else package


def _packages(stage: Stage) -> Iterator[StackPackage]:
    sets = [placed.source for placed in stage.sources if isinstance(placed.source, Wheels)]
    wheels = {"==".join(file.name.split("-")[:2]): file for each in sets for file in each.files}
    is_package = stage.build.system in ("python", "scikit-build")
    for pin in stage.provides or wheels or ([f"{stage.name}=={stage.version}"] * is_package):
        name, _, version = pin.partition("==")
        yield StackPackage(name, version, stage.name, wheels.get(pin))
