"""Whether the packages that were built have what they require, as `pip check` would ask."""

import re
from collections.abc import Mapping, Set
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.finder import Release
from forgebuild.pip.inputs import PipInputs
from forgebuild.pip.policy import Need
from forgebuild.spec.lock import LockedPackage, Resolution
from forgebuild.spec.pip_list import Entry, Line, parse_entry
from forgebuild.spec.python_project import Metadata
from forgebuild.store.store import Store

_RECORD = re.compile(r"lib[^/]*/python[^/]+/site-packages/[^/]+\.dist-info/METADATA")


def installed_packages(store: Store, outputs: Mapping[str, str]) -> dict[str, Metadata]:
    found = (
        Metadata.parse((store.files(output) / name).read_bytes())
        for output in outputs.values()
        for name in store.contents(output)
        if name.endswith("/METADATA") and _RECORD.fullmatch(name)
    )
    return {canonicalize_name(metadata.name): metadata for metadata in found}


def unmet(inputs: PipInputs, installed: Mapping[str, Metadata], exempt: Set[str]) -> list[str]:
    """What is required and not there. Any version will do of the packages that are `exempt`.

    A folder's version is only known once it is built, so all that names it is judged again: the
    list, its constraints and the wheels.
    """
    assert inputs.resolution
    packages, pip_list = inputs.resolution.packages, inputs.pip_list
    built = {package.name for package in packages if package.project}
    asked = [e for e in pip_list.requirements if e.name and inputs.meets(e.marker)]
    asked += [e for e in pip_list.constraints if e.name in built and inputs.meets(e.marker)]
    for package in packages:
        if package.name in installed and (package.project or built.intersection(package.needs)):
            asked += _required(package, installed[package.name], inputs)
    versions = {name: metadata.version for name, metadata in installed.items()}
    # A recipe's word stands, as it did in resolving: PyTorch 1.13.1 calls itself 1.13.0a0.
    versions |= {package.name: package.version for package in inputs.provided}
    problems = [
        f"{package.name} was built, and installed no package of that name"
        for package in packages
        if package.name not in installed
    ]
    for entry in asked:
        version = versions.get(entry.name)
        need = Need(entry.name, "", "" if entry.name in exempt else entry.specifier)
        if version is None or not need.accepts(Release("", version)):
            found = f"the prefix has {version}" if version else "the prefix has none"
            problems.append(f"{entry.origin} needs {entry.name}{entry.specifier}, and {found}")
    return problems


def unneeded(inputs: PipInputs, installed: Mapping[str, Metadata], exempt: Set[str]) -> list[str]:
    """What the lock holds for the sake of a built package that no longer requires it."""
    assert inputs.resolution
    return [
        f"{package.name} no longer needs {name}"
        for package in inputs.resolution.packages
        if package.project and package.name in installed.keys() - exempt
        for name in package.needs
        if all(name != entry.name for entry in _required(package, installed[package.name], inputs))
    ]


def corrected(
    resolution: Resolution, installed: Mapping[str, Metadata], exempt: Set[str]
) -> Resolution:
    """With what each build turned out to be and to require, in place of what its source seemed to.

    A release from an index keeps its version, which is what its file is found by.
    """
    packages = []
    for package in resolution.packages:
        if package.project and (built := installed.get(package.name)):
            is_free = package.address and package.name not in exempt
            project = replace(package.project, requires=built.requires)
            version = built.version if is_free else package.version
            packages.append(replace(package, version=version, project=project))
        else:
            packages.append(package)
    return replace(resolution, packages=tuple(packages))


def _required(package: LockedPackage, metadata: Metadata, inputs: PipInputs) -> list[Entry]:
    if "no-deps" in inputs.pip_list.switches:
        return []
    entries = (parse_entry(text, Line(text, package.name, Path())) for text in metadata.requires)
    extras = ("", *package.extras)
    return [entry for entry in entries if any(inputs.meets(entry.marker, e) for e in extras)]
