"""Whether the packages that were built are what the lock says, and have what they require."""

import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.inputs import PipInputs, stage_name
from forgebuild.pip.release import Need, is_same_release
from forgebuild.spec.lock import LockedPackage, Resolution
from forgebuild.spec.python_project import Metadata
from forgebuild.spec.requirement import Entry, Line, for_lock, parse_entry
from forgebuild.store.store import Store

_METADATA = re.compile(r"lib[^/]*/python[^/]+/site-packages/[^/]+\.dist-info/METADATA")


def installed_packages(store: Store, outputs: Mapping[str, str]) -> dict[str, Metadata]:
    found = (
        Metadata.parse((store.files(output) / name).read_bytes())
        for output in outputs.values()
        for name in store.contents(output)
        if name.endswith("/METADATA") and _METADATA.fullmatch(name)
    )
    return {canonicalize_name(metadata.name): metadata for metadata in found}


class Installation(msgspec.Struct, frozen=True):
    inputs: PipInputs
    resolution: Resolution
    installed: Mapping[str, Metadata]
    developed: Set[str]  # Any version of these will do.

    def unmet(self) -> list[str]:
        """Say what is required and not there, as `pip check` would.

        A folder's version is only known once it is built, so all that names it is judged again:
        the list, its constraints and the wheels.
        """
        inputs, packages = self.inputs, self.resolution.packages
        built = {package.name for package in packages if package.project}
        asked = [e for e in inputs.pip_list.requirements if e.name and inputs.meets(e.marker)]
        asked += [
            e for e in inputs.pip_list.constraints if e.name in built and inputs.meets(e.marker)
        ]
        for package in packages:
            if package.name in self.installed and (package.project or built & set(package.needs)):
                asked += self._required(package)
        versions = {name: metadata.version for name, metadata in self.installed.items()}
        # A recipe's word stands, as it did in resolving: PyTorch 1.13.1 calls itself 1.13.0a0.
        locked = {package.name for package in packages}
        versions |= {p.name: p.version for p in inputs.provided if p.name not in locked}
        problems = [
            f"{package.name} was built, and installed no package of that name"
            for package in packages
            if package.name not in self.installed
        ]
        for entry in asked:
            version = versions.get(entry.name)
            need = Need(entry.name, "", "" if entry.name in self.developed else entry.specifier)
            if version is None or not need.admits(version):
                found = f"the prefix has {version or 'none'}"
                problems.append(f"{entry.origin} needs {entry.name}{entry.specifier}, and {found}")
        return problems

    def unneeded(self) -> list[str]:
        """Say what the lock holds for the sake of a built package that no longer requires it."""
        return [
            f"{package.name} no longer needs {name}"
            for package in self._built()
            if package.name not in self.developed and package.name not in self._from_pylock()
            for name in package.needs
            if all(name != entry.name for entry in self._required(package))
        ]

    def misnumbered(self) -> dict[LockedPackage, str]:
        """Return each file or commit that built as another version than is locked, with that.

        A stack that patches a package, or gives it another source, may mean it to.
        """
        found = {}
        for package in self._built():
            changes = self.inputs.changes_to(stage_name(package.name))
            is_changed = any(each.source or each.patches or each.extra_patches for each in changes)
            is_pinned = package.version and (package.sha256 or package.commit)
            version = self.installed[package.name].version
            if not is_pinned or is_changed or package.name in self.developed:
                continue
            if not is_same_release(version, package.version):
                found[package] = version
        return found

    def corrected(self) -> Resolution:
        """Return the lock with what each build turned out to be and to require.

        A release from an index keeps its version, which is what its file is found by.
        """
        packages = {package.name: package for package in self.resolution.packages}
        for package in self._built():
            assert package.project
            built = self.installed[package.name]
            is_free = package.address and package.name not in self.developed
            requires = (*map(for_lock, built.requires), *self._beside(package))
            packages[package.name] = replace(
                package,
                version=built.version if is_free else package.version,
                project=replace(package.project, requires=tuple(dict.fromkeys(requires))),
            )
        return replace(self.resolution, packages=tuple(packages.values()))

    def _beside(self, package: LockedPackage) -> list[str]:
        """Return what it requires from its own repository, which its wheel has only by name."""
        needed = {entry.name for entry in self._required(package)}
        texts = package.project.requires if package.project else ()
        found = (re.match(r"([\w.-]+)[^@;]*@ (\./|git\+\S*#subdirectory=).*", t) for t in texts)
        return [each[0] for each in found if each and canonicalize_name(each[1]) in needed]

    def _built(self) -> Iterator[LockedPackage]:
        return (p for p in self.resolution.packages if p.project and p.name in self.installed)

    def _from_pylock(self) -> set[str]:
        return {entry.name for entry in self.inputs.pip_list.requirements if entry.is_locked}

    def _required(self, package: LockedPackage) -> list[Entry]:
        if "no-deps" in self.inputs.pip_list.switches or package.name in self._from_pylock():
            return []
        texts = self.installed[package.name].requires
        entries = (parse_entry(t, Line(t, package.name, Path(), is_literal=True)) for t in texts)
        extras = ("", *package.extras)
        return [e for e in entries if any(self.inputs.meets(e.marker, extra) for extra in extras)]
