"""Turns a chosen release into its entry in the lock, with the build requirements of a source."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from forgebuild.pip.explain import Unresolvable
from forgebuild.pip.finder import Finder
from forgebuild.pip.inputs import PipInputs, stage_name
from forgebuild.pip.policy import Policy
from forgebuild.pip.projects import Projects, locked_releases
from forgebuild.pip.release import Need, Release
from forgebuild.pip.resolver import Chosen, resolve
from forgebuild.pip.stages import reached
from forgebuild.pip.target import PythonTarget
from forgebuild.spec.lock import LockedPackage
from forgebuild.spec.pip_list import PipList
from forgebuild.spec.requirement import Entry, for_lock
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice


class BuildTools(msgspec.Struct, frozen=True):
    inputs: PipInputs
    target: PythonTarget
    prefix: Mapping[str, Chosen]  # All the packages that the prefix will hold.
    finder: Finder
    projects: Projects
    emit: Emit

    def locked(
        self, chosen: Chosen, earlier: LockedPackage | None, trail: tuple[str, ...] = ()
    ) -> LockedPackage:
        """Return a package's entry. `trail` holds those whose builds wait for this one."""
        release = chosen.release
        package = LockedPackage(
            name=release.name,
            version=release.version,
            file=release.file,
            sha256=self.finder.checksum(release),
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
        tools = self._tools(chosen, list(old_tools.values()), trail)
        project = self.projects.project(release)
        return replace(
            package,
            project=replace(project, build_requires=tuple(map(for_lock, project.build_requires))),
            uses=tuple(name for name, tool in tools.items() if tool.release.stage),
            tools=tuple(
                self.locked(tool, old_tools.get(name), trail)
                for name, tool in tools.items()
                if not tool.release.stage
            ),
        )

    def _tools(
        self, chosen: Chosen, earlier: Sequence[LockedPackage], trail: tuple[str, ...]
    ) -> dict[str, Chosen]:
        """Resolve a project's build requirements. Those that come from the prefix have a `stage`.

        It must be compiled against the very NumPy that it will run with, whichever it asks for.
        A tool such as setuptools leaves nothing behind, and may have any version.
        """
        name, project = chosen.release.name, self.projects.project(chosen.release)
        wanted = self.projects.build_requirements(name, project.build_requires)
        asked = {entry.name for entry in wanted}
        imported = reached(chosen.needs, {other: each.needs for other, each in self.prefix.items()})
        # What the stack builds may lean on the stack's own tools, as PyTorch's cpp_extension does.
        stack_built = {package.name for package in self.inputs.provided if not package.wheel}
        leans = not project.has_build_system or bool(asked & stack_built)
        linked, preferred = {}, locked_releases(earlier)
        for other, each in self.prefix.items():
            if other in trail:
                continue
            own = each.release
            staged = replace(own, stage=own.stage or stage_name(other))
            if self._is_linked(own, is_imported=other in imported, is_asked=other in asked):
                linked[other] = staged
            if own.address or not own.is_wheel or (leans and other in self.inputs.provided_names):
                preferred.setdefault(other, []).insert(0, staged)
            elif self.finder.is_offline:  # A mirror of the first release has no other tools.
                preferred.setdefault(other, []).append(staged)
        limits = PipList(constraints=self.finder.machine_options().constraints)
        policy = Policy(self.target, self.finder, limits, linked, frozenset(linked), preferred)
        try:
            tools = resolve(wanted, policy, self.projects)
        except Unresolvable as error:
            raise ForgeError(
                f"cannot resolve the build requirements of {chosen.release}: {error.message}",
                f"{error.hint}\n`build_requires` in [recipe.{stage_name(name)}] replaces one.",
            ) from error
        self._tell_overruled(name, wanted, linked)
        return tools

    def _is_linked(self, release: Release, *, is_imported: bool, is_asked: bool) -> bool:
        """Say whether code that is compiled with this package's help may depend on its version."""
        if release.file.endswith("-any.whl"):
            return False
        if is_imported or (release.stage and not release.file):
            return True
        return is_asked and release.is_wheel and self.finder.has_headers(release)

    def _tell_overruled(
        self, name: str, wanted: Sequence[Entry], linked: Mapping[str, Release]
    ) -> None:
        for entry in wanted:
            own = linked.get(entry.name) if self.target.meets(entry.marker) else None
            if own and not Need(entry.name, "", entry.specifier).accepts(own):
                text = (
                    f"{name} asks for {entry.name}{entry.specifier} to build, and gets the prefix's"
                )
                self.emit(Notice("pip", f"{text} {own.version}, which it will run with"))
