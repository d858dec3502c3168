"""What a command was asked for: a stack and its options, resolved for this machine."""

import functools
from collections.abc import Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.state import BuildState, read_state
from forgebuild.host.cache import recall_host
from forgebuild.host.probe import Host, find_compiler, probe_host, target_machine, with_own_cpu
from forgebuild.host.toolchain import add_programs_to_path
from forgebuild.plan.layers import Target
from forgebuild.plan.plan import Plan
from forgebuild.plan.resolve import resolve
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.sources.access import Access
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.selection import Selection, StackFile, read_stack
from forgebuild.spec.stack import Adjustment, Stack
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.home import Home
from forgebuild.system.stop import Stop


class Request(msgspec.Struct, frozen=True, dict=True):
    selection: Selection
    plan: Plan
    home: Home
    machine: Machine
    compiler: Compiler | ForgeError  # A login node may lack it, and can still show a plan.
    arguments: tuple[str, ...] = ()  # STACK and its options, as they would be typed.

    @functools.cached_property
    def host(self) -> Host | None:
        if isinstance(self.compiler, ForgeError):
            return None
        stages = list(self.plan.stages.values())
        return probe_host(self.plan.profile, self.machine, self.compiler, stages)

    @property
    def target(self) -> Target:
        """Return what the conditions of a recipe or a suite can ask about."""
        profile = self.plan.profile
        known = profile.compiler if isinstance(self.compiler, ForgeError) else self.compiler
        return Target(profile, self.machine, known.family)

    def require_compiler(self) -> Compiler:
        if isinstance(self.compiler, ForgeError):
            raise self.compiler
        return self.compiler

    def state(
        self,
        fetcher: Fetcher | None = None,
        local_disk: Path | None = None,
        rebuild: Collection[str] = (),
    ) -> BuildState:
        """Return the state of the build on this machine, which must have the compiler."""
        self.require_compiler()
        assert self.host
        fetcher = fetcher or self.fetcher(Stop())
        return read_state(self.plan, self.host, self.home, fetcher, local_disk, rebuild)

    def known_state(self) -> BuildState | None:
        """Return a state to look at. On a login node, the last build's host is recalled."""
        host = self.host or recall_host(self.home, self.plan)
        return read_state(self.plan, host, self.home, self.fetcher(Stop())) if host else None

    def fetcher(
        self, stop: Stop, *, offline: bool = False, mirror: Mirror | None = None
    ) -> Fetcher:
        access = Access.of(self.plan.profile, offline=offline)
        return Fetcher(self.home, self.selection.lock, access, stop, mirror)

    def with_plan(self, plan: Plan) -> "Request":
        """Return the request with the plan that locking its pip list has led to."""
        if plan is self.plan:
            return self
        return replace(self, plan=plan, machine=with_own_cpu(self.machine, plan.stages.values()))

    def reread(self) -> "Request":
        """Return the request as it is after its stack file, recipes or lock have been changed."""
        lineage = tuple(
            read_stack(file.path) if file.origin == str(file.path) else file
            for file in self.selection.lineage
        )
        again = make_request(replace(self.selection, lineage=lineage))
        return replace(again, arguments=self.arguments)

    def at_version(self, stage: str, version: str) -> Stage:
        """Return the stage as it would be at another version."""
        change = Stack(name=self.plan.name, recipe={stage: Adjustment(version=version)})
        lineage = self.selection.lineage
        lineage += (StackFile(change, lineage[-1].path, "--to"),)
        return make_request(replace(self.selection, lineage=lineage)).plan.stage(stage)


def make_request(selection: Selection) -> Request:
    add_programs_to_path(selection.profile)
    machine, family = target_machine(selection.profile), selection.profile.compiler.family
    compiler: Compiler | ForgeError
    try:
        compiler = find_compiler(selection.profile, machine)
        family = compiler.family
    except InputError:
        raise
    except ForgeError as error:
        compiler = error
    target = Target(selection.profile, machine, family)
    if any(file.stack.pip for file in selection.lineage):
        from forgebuild.pip.planning import plan_with_pip_list  # Most stacks have no pip list.

        plan = plan_with_pip_list(selection, target)
    else:
        plan = resolve(selection, target)
    home = Home.locate(selection.profile.data_area)
    return Request(selection, plan, home, with_own_cpu(machine, plan.stages.values()), compiler)
