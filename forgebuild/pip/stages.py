"""The stages that a stack's `pip` list becomes, once the lock says what is in it.

Each package that is built from source is a stage, `pip-NAME`. The wheels share one stage,
`pip-packages`, except those that something is compiled against: were they in it, any change to
any wheel would compile that again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from forgebuild.pip.inputs import PipInputs
from forgebuild.plan.builders import python
from forgebuild.plan.choices import Choice
from forgebuild.plan.layers import stage_from
from forgebuild.spec.lock import LockedPackage
from forgebuild.spec.pip_list import Address, Line, parse_address
from forgebuild.spec.python_project import TOOLS_FOLDER
from forgebuild.spec.recipe import Build, Recipe
from forgebuild.spec.stack import Adjustment
from forgebuild.spec.stage import (
    Archive,
    Check,
    PackageFile,
    PlacedSource,
    Source,
    Stage,
    UnlockedList,
    Wheels,
)
from forgebuild.system.errors import InputError

WHEELS_STAGE = "pip-packages"
# Files in which a package keeps an account of its own build, with that build's paths.
_BUILD_RECORDS = {
    "pip-contourpy": "contourpy/util/_build_config.py",
    "pip-numpy": "numpy/__config__.py",
    "pip-scipy": "scipy/__config__.py",
}
_STEPS = "forge-python -m forgebuild.pip.steps"


class PipStages(msgspec.Struct, frozen=True):
    inputs: PipInputs
    choices: dict[str, Choice]
    recipes: Sequence[Stage]  # The stages that reach the prefix, in build order.

    def stages(self) -> list[Stage]:
        """In any order. Their dependencies are still requests."""
        resolution = self.inputs.resolution
        if not resolution:
            return [self._placeholder()]
        packages = {package.name: package for package in resolution.packages}
        for package in packages.values():
            self._refuse_idle_changes(package)
        owners = _owners(packages, {name for p in packages.values() for name in self._used(p)})
        owners |= {package.name: package.stage for package in self.inputs.provided}
        wheels: dict[str, list[LockedPackage]] = {}
        stages = []
        for package in packages.values():
            if package.project:
                stages.append(self._built(package, packages, owners))
            else:
                wheels.setdefault(owners[package.name], []).append(package)
        built = {stage.name for stage in stages}
        for name, group in wheels.items():
            needed = {owners[each] for each in _closure((p.name for p in group), packages)}
            stages.append(self._installed(name, group, needed - built - {name}))
        return stages

    def _refuse_idle_changes(self, package: LockedPackage) -> None:
        """A stack's changes to a package must not be passed over in silence."""
        name = stage_name(package.name)
        for file in self.inputs.selection.lineage:
            if not (change := file.stack.recipe.get(name)):
                continue
            if change.version and not change.source and change.version != package.version:
                raise InputError(
                    f"{file.origin}: [recipe.{name}] cannot choose a version",
                    f'Put "{package.name}=={change.version}" in the pip list.',
                )
            if not package.project and _is_for_a_build(change):
                raise InputError(
                    f"{file.origin}: [recipe.{name}] says how to build {package.name}, "
                    "which comes as a wheel",
                    f'To compile it, add "--no-binary={package.name}" to the pip list.',
                )

    def _used(self, package: LockedPackage) -> set[str]:
        """The packages that its stage must see: to compile, and to import it in a check."""
        used = {name for each in package.with_tools() for name in each.uses}
        choice = self.choices.get(stage_name(package.name), Choice())
        if package.project and any(each.layer.check for each in choice.layers):
            used.update(package.needs)
        return used

    def _placeholder(self) -> Stage:
        """Return the stage that stands for a list which is not locked yet. It is never built."""
        source = UnlockedList(tuple(map(str, self.inputs.pip_list.requirements)))
        stage = self._stage(WHEELS_STAGE, "locked", Build(system="script"), self.inputs.wanted)
        return replace(stage, sources=(PlacedSource(source),))

    def _installed(self, name: str, group: list[LockedPackage], needed: set[str]) -> Stage:
        is_generic = all(re.search(r"-(any|manylinux[^-]*)\.whl$", p.file) for p in group)
        depends = {*python.BUILDER.depends, *needed, *(() if is_generic else self._libraries())}
        version = group[0].version if len(group) == 1 and name != WHEELS_STAGE else "locked"
        build = Build(system="script", install=f"{_STEPS} install .")
        stage = self._stage(name, version, build, sorted(depends))
        wheels = PlacedSource(Wheels(tuple(map(self._file, group))))
        return replace(stage, sources=(wheels,), provides=tuple(map(_pin, group)))

    def _built(
        self, package: LockedPackage, packages: dict[str, LockedPackage], owners: dict[str, str]
    ) -> Stage:
        name = owners[package.name]
        projects = [each.project for each in package.with_tools() if each.project]
        used = _closure(self._used(package), packages)
        depends = {*python.BUILDER.depends, *(owners[each] for each in used)} - {name}
        if any(project.compiles for project in projects):
            depends.update(self._libraries())
        if not all(project.has_build_system for project in projects):
            depends.update(self.inputs.wanted)
        address = self._address(package)
        entries = (e for e in self.inputs.pip_list.requirements if self.inputs.meets(e.marker))
        own = (e for e in entries if e.name == package.name or (address and e.address == address))
        version = projects[0].scm_version
        build = Build(
            system="script",
            dir=address.subdirectory if address else None,
            args=tuple(setting for entry in own for setting in entry.config_settings),
            env={"FORGE_SCM_VERSION": version} if version else {},
            build=f'{_STEPS} build "$@"',
            install=f'{_STEPS} install "$FORGE_BUILD/wheel"',
        )
        # A folder's version may change with any edit, which the lock does not follow.
        is_folder = not (package.sha256 or package.commit)
        stage = self._stage(name, "local" if is_folder else package.version, build, sorted(depends))
        source, *tools = self._sources(package, Path())
        is_replaced = any(placed.dir == "." for placed in stage.sources)
        sources = (*(() if is_replaced else (source,)), *stage.sources, *tools)
        if record := _BUILD_RECORDS.get(name):
            own_record = {f"lib/*/site-packages/{record}": "It is only shown, as a record."}
            stage = replace(stage, harmless_traces=own_record | stage.harmless_traces)
        if projects[0].compiles and not stage.checks:
            stage = replace(stage, checks=(_extensions_load(package.name),))
        return replace(stage, sources=sources, provides=(_pin(package),))

    def _stage(self, name: str, version: str, build: Build, depends: Iterable[str]) -> Stage:
        """Through a recipe, so that a stack can change it as it would any other."""
        recipe = Recipe(name=name, version=version, build=build, depends=tuple(depends))
        # Other people's packages were not written with relaxed arithmetic in mind.
        level = self.inputs.target.profile.optimize
        choice = self.choices.get(name, Choice())
        choice = replace(
            choice, optimize=choice.optimize or ("release" if level == "fast" else level)
        )
        file = self.inputs.selection.lineage[-1].path
        return stage_from(recipe, file, choice, self.inputs.target, self.inputs.selection.catalog)

    def _libraries(self) -> list[str]:
        """The stack's stages that are not Python's: nothing says which of them a project links."""
        of_python = {package.stage for package in self.inputs.provided}
        for stage in self.recipes:
            if of_python.intersection(stage.depends):
                of_python.add(stage.name)
        return [stage.name for stage in self.recipes if stage.name not in of_python]

    def _sources(self, package: LockedPackage, folder: Path) -> Iterator[PlacedSource]:
        yield PlacedSource(self._source(package), str(folder))
        address = self._address(package)
        tools = folder / (address.subdirectory if address else "") / TOOLS_FOLDER
        if package.tools:
            wheels = tuple(self._file(tool) for tool in package.tools if not tool.project)
            yield PlacedSource(Wheels(wheels), str(tools))
        for tool in package.tools:
            if tool.project:
                yield from self._sources(tool, tools / tool.name)

    def _file(self, package: LockedPackage) -> PackageFile:
        source = self._source(package)
        assert isinstance(source, Archive)
        return PackageFile(Path(package.file).name, source)

    def _source(self, package: LockedPackage) -> Source:
        if not (address := self._address(package)):
            return Archive(package.sha256, pypi=package.name, indexes=self.inputs.pip_list.indexes)
        return address.pinned(package.sha256, package.commit)

    def _address(self, package: LockedPackage) -> Address | None:
        """The list's own where it has one, since the lock holds no credential."""
        if not package.address:
            return None
        line = Line(
            package.address, str(self.inputs.selection.lock), self.inputs.selection.lock.parent
        )
        return self.inputs.address_of(package) or parse_address(package.address, line)


def stage_name(package: str) -> str:
    name = f"pip-{canonicalize_name(package)}"
    return f"{name}-package" if name == WHEELS_STAGE else name


def _extensions_load(package: str) -> Check:
    script = Path(__file__).with_name("load_extensions.py")
    return Check(f"python3 {script.name} {package}", None, {script.name: script.read_text()})


def _is_for_a_build(change: Adjustment) -> bool:
    build = change.build
    return any(
        (
            *(change.source, change.patches, change.extra_patches, change.build_requires),
            *(change.optimize, build.args, build.cflags, build.cxxflags, build.ldflags, build.env),
        )
    )


def _owners(packages: dict[str, LockedPackage], used: set[str]) -> dict[str, str]:
    """The stage of each package. Wheels share one when the same builds need them."""
    closures = {name: _closure([name], packages) for name in sorted(used & packages.keys())}
    groups: dict[frozenset[str], str] = {frozenset(): WHEELS_STAGE}
    owners = {}
    for name in (*closures, *packages):  # So a group is named after what is compiled against.
        roots = frozenset(root for root, closure in closures.items() if name in closure)
        own = stage_name(name)
        owners[name] = own if packages[name].project else groups.setdefault(roots, own)
    return owners


def _closure(names: Iterable[str], packages: dict[str, LockedPackage]) -> set[str]:
    return reached(names, {name: package.needs for name, package in packages.items()})


def reached(names: Iterable[str], needs: Mapping[str, Iterable[str]]) -> set[str]:
    """These packages and all that they need."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += needs.get(name, ())
    return found


def _pin(package: LockedPackage) -> str:
    return f"{package.name}=={package.version}"
