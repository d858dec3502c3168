"""The stages that a stack's `pip` list becomes, once the lock says what is in it.

Each package that is built from source is a stage, `pip-NAME`. The wheels share one stage,
`pip-packages`, except those that something is compiled against: were they in it, any change to
any wheel would compile that again.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.pip.inputs import WHEELS_STAGE, PipInputs, stage_name
from forgebuild.plan.builders import python
from forgebuild.plan.choices import Choice
from forgebuild.plan.layers import stage_from
from forgebuild.spec.lock import LockedPackage
from forgebuild.spec.project_folder import describe_checkout, may_ask_git
from forgebuild.spec.python_project import TOOLS_FOLDER
from forgebuild.spec.recipe import Build, Recipe, Requirement
from forgebuild.spec.requirement import Address, repository_in
from forgebuild.spec.stack import Adjustment
from forgebuild.spec.stage import (
    Archive,
    Check,
    PackageFile,
    PlacedSource,
    Repository,
    Source,
    Stage,
    UnlockedList,
    Wheels,
)
from forgebuild.system.errors import InputError

DESCRIBE = "FORGE_GIT_DESCRIBE"
_RUST_TOOLS = re.compile(r"maturin|setuptools.rust", re.IGNORECASE)
_GIT = Requirement(name="git", program="git", hint="Install the system package git.")
_CARGO = Requirement(
    name="Rust", program="cargo", hint="Install Rust, which rustup does without root."
)


class PipStages(msgspec.Struct, frozen=True):
    inputs: PipInputs
    choices: dict[str, Choice]
    recipes: Sequence[Stage]  # The stages that reach the prefix, in build order.

    def stages(self) -> list[Stage]:
        """Return the stages in any order. Their dependencies are still requests."""
        resolution = self.inputs.resolution
        if not resolution:
            return [self._placeholder()]
        packages = {package.name: package for package in resolution.packages}
        for package in packages.values():
            self._refuse_idle_changes(package)
        of_stack = {package.name: package.stage for package in self.inputs.provided}
        used = {name for package in packages.values() for name in self._used(package)}
        # A package that replaces one of the stack's has a stage of its own too.
        owners = of_stack | _owners(packages, used | of_stack.keys())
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
        replaced = {owners[name]: (stage,) for name, stage in of_stack.items() if name in packages}
        return [_in_place_of(replaced.get(stage.name, ()), stage) for stage in stages]

    def _refuse_idle_changes(self, package: LockedPackage) -> None:
        """Refuse those of a stack's changes to a package that would have no effect."""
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
        """Return the packages that its stage must see: to compile, and to import it in a check."""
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
        build = Build(system="script", env=self._variables(group))
        stage = self._stage(name, version, build, sorted(depends))
        return replace(
            stage,
            sources=(PlacedSource(Wheels(tuple(map(self._file, group)))),),
            build=replace(
                stage.build, install=stage.build.install or python.install_packages(stage)
            ),
            provides=tuple(map(_pin, group)),
        )

    def _built(
        self, package: LockedPackage, packages: dict[str, LockedPackage], owners: dict[str, str]
    ) -> Stage:
        name, address = owners[package.name], self.inputs.address_of(package)
        projects = [each.project for each in package.with_tools() if each.project]
        depends = {owners[each] for each in _closure(self._used(package), packages)}
        depends.update(python.BUILDER.depends)
        if any(project.compiles for project in projects):
            depends.update(self._libraries())
        if not all(project.has_build_system for project in projects):
            depends.update(self.inputs.wanted)
        entries = (e for e in self.inputs.pip_list.requirements if self.inputs.meets(e.marker))
        own = (e for e in entries if e.name == package.name or (address and e.address == address))
        description = _description(projects[0].describe, address)
        build = Build(
            system="script",
            dir=address.subdirectory if address else None,
            args=tuple(setting for entry in own for setting in entry.config_settings),
            env=self._variables([package]) | ({DESCRIBE: description} if description else {}),
            build=python.BUILD_WHEEL,
            install=python.INSTALL_BUILT_WHEEL,
        )
        # A folder's version may change with any edit, which the lock does not follow.
        is_pinned = package.sha256 or package.commit
        version = (package.version or is_pinned[:12]) if is_pinned else "local"
        stage = self._stage(name, version, build, sorted(depends - {name}))
        sources = list(self._sources(package, Path()))
        if any(placed.dir == "." for placed in stage.sources):  # The stack gives it another.
            sources[:1] = stage.sources
        else:
            sources[1:1] = stage.sources
        requires = [*stage.requires, *([_GIT] if description else [])]
        if any(_RUST_TOOLS.match(text) for project in projects for text in project.build_requires):
            requires.append(_CARGO)
        if projects[0].compiles and not stage.checks:
            stage = replace(stage, checks=(_extensions_load(package.name),))
        return replace(
            stage, sources=tuple(sources), requires=tuple(requires), provides=(_pin(package),)
        )

    def _variables(self, group: Sequence[LockedPackage]) -> dict[str, str]:
        """Return the settings of the steps that install these packages."""
        addresses = ((package, self.inputs.address_of(package)) for package in group)
        urls = {
            p.name: _direct_url(p, at)
            for p, at in addresses
            if at and "file:" not in at.written and not at.path
        }
        return python.STEPS_VERSION | ({"FORGE_DIRECT_URLS": json.dumps(urls)} if urls else {})

    def _stage(self, name: str, version: str, build: Build, depends: Iterable[str]) -> Stage:
        """Make a stage through a recipe, so that a stack can change it as it would any other."""
        selection, target = self.inputs.selection, self.inputs.target
        recipe = Recipe(name=name, version=version, build=build, depends=tuple(depends))
        # Other people's packages were not written with relaxed arithmetic in mind.
        level = "release" if target.profile.optimize == "fast" else target.profile.optimize
        choice = self.choices.get(name, Choice())
        choice = replace(choice, optimize=choice.optimize or level)
        return stage_from(recipe, selection.lineage[-1].path, choice, target, selection.catalog)

    def _libraries(self) -> list[str]:
        """Return the stages that are not Python's: nothing says which of them a project links."""
        of_python = {package.stage for package in self.inputs.provided}
        for stage in self.recipes:
            if of_python.intersection(stage.depends):
                of_python.add(stage.name)
        return [stage.name for stage in self.recipes if stage.name not in of_python]

    def _sources(self, package: LockedPackage, folder: Path) -> Iterator[PlacedSource]:
        yield PlacedSource(self._source(package), str(folder))
        address = self.inputs.address_of(package)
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
        if address := self.inputs.address_of(package):
            return address.pinned(package.sha256, package.commit)
        return self.inputs.pip_list.archive(package.name, package.file, package.sha256)


def _in_place_of(replaced: tuple[str, ...], stage: Stage) -> Stage:
    depends = tuple(name for name in stage.depends if name not in replaced)
    return replace(stage, depends=depends, replaces=replaced)


def _description(locked: str, address: Address | None) -> str:
    """Return what git is to say in a build. The lock's serves for a folder without `.git`."""
    if address and isinstance(address.source, Repository):
        return locked
    if address and address.path and address.path.is_dir() and may_ask_git(address.path):
        return describe_checkout(address.path) or locked
    return ""


def _direct_url(package: LockedPackage, address: Address) -> dict[str, object]:
    """Return PEP 610's record, without which `pip freeze` would name another project's release."""
    url = re.split("[?#]", address.written)[0]
    record: dict[str, object] = {"url": url, "archive_info": {"hashes": {"sha256": package.sha256}}}
    if package.commit:
        record = {
            "url": repository_in(url),
            "vcs_info": {"vcs": "git", "commit_id": package.commit},
        }
    if address.subdirectory != ".":
        record["subdirectory"] = address.subdirectory
    return record


def _extensions_load(package: str) -> Check:
    script = Path(__file__).with_name("load_extensions.py")
    return Check(f"python3 {script.name} {package}", None, {script.name: script.read_text()})


def _is_for_a_build(change: Adjustment) -> bool:
    build = change.build
    sources = (change.source, change.patches, change.extra_patches, change.build_requires)
    flags = (change.optimize, build.args, build.cflags, build.cxxflags, build.ldflags, build.env)
    return any((*sources, *flags))


def _owners(packages: dict[str, LockedPackage], used: set[str]) -> dict[str, str]:
    """Return the stage of each package. Wheels share one when the same builds need them."""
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
    """Return these packages and all that they need."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += needs.get(name, ())
    return found


def _pin(package: LockedPackage) -> str:
    return f"{package.name}=={package.version}"
