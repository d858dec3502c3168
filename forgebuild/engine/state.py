"""A plan's tasks on this machine, and which of them are built, at one moment.

A `BuildState` never changes. The scheduler makes the next one whenever a stage has finished.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.host.probe import Host
from forgebuild.plan import keys
from forgebuild.plan.plan import Plan
from forgebuild.plan.task import Task, plan_tasks
from forgebuild.prefix.runtime import Runtime, runtime_of
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Stage
from forgebuild.spec.submitted import as_written
from forgebuild.stage import identity
from forgebuild.stage.workdir.journal import read_journal
from forgebuild.stage.workdir.local_disk import placed_slot
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.roots import Root, Roots
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.files import data_digest
from forgebuild.system.home import Home


class EarlierBuilds:
    """A stack's earlier builds. They are read once, or each stage would read every other's."""

    def __init__(self, store: Store, roots: Roots, stack: str, project: str) -> None:
        self._store = store
        self._roots = roots
        self._stack = stack
        self._project = project

    def earlier_build(self, name: str) -> BuildRecord | None:
        """Return the build that this stack last used, or else the newest of that name."""
        if (key := self._last_keys.get(name)) and (built := self._store.find(key)):
            return built
        return self._newest_builds.get(name)

    @cached_property
    def _last_keys(self) -> dict[str, str]:
        root = self._roots.latest(self._stack, self._project)
        return root.keys if root else {}

    @cached_property
    def _newest_builds(self) -> dict[str, BuildRecord]:
        return {built.inputs["name"]: built for built in self._store.builds()}


class BuildState(msgspec.Struct, frozen=True):
    plan: Plan
    host: Host
    home: Home
    fetcher: Fetcher
    store: Store
    history: EarlierBuilds
    tasks: Mapping[str, Task]
    local_disk: Path | None = None
    built: Mapping[str, BuildRecord] = {}
    done: frozenset[str] = frozenset()  # Those of the built stages that have passed their checks.

    def with_build(self, name: str, built: BuildRecord, *, is_checked: bool) -> "BuildState":
        done = self.done | {name} if is_checked else self.done
        return replace(self, built={**self.built, name: built}, done=done)

    def with_stored_builds(self, rebuild: Collection[str] = ()) -> "BuildState":
        """Return the state with each build that the store holds, except those to be rebuilt."""
        state = self
        for name, stage in self.plan.stages.items():
            if name in state.done or name in rebuild or not state.done.issuperset(stage.needs):
                continue
            key = state.known_key(stage)
            built = self.store.find(key) if key else None
            if built and not read_journal(self.slot(name)).is_rebuilding:
                state = state.with_build(name, built, is_checked=False)
                if self.store.has_passed(state.check_key(stage)):
                    state = state.with_build(name, built, is_checked=True)
        return state

    def slot(self, name: str) -> Slot:
        """Return the stage's slot, on the disk where its work now is."""
        return placed_slot(self.home.work / self.tasks[name].slot_name, self.local_disk)

    def builds(self, names: Iterable[str]) -> dict[str, BuildRecord]:
        """Return the builds of these stages, and of all that they need at run time."""
        return {stage.name: self.built[stage.name] for stage in self.plan.closure(names)}

    def outputs(self, names: Iterable[str]) -> dict[str, str]:
        return identity.outputs_of(self.builds(names))

    def has_dependencies(self, stage: Stage) -> bool:
        return all(name in self.built for name in stage.needs)

    def known_pins(self, stage: Stage) -> list[str] | None:
        return identity.known_pins(stage, self.fetcher)

    def known_key(self, stage: Stage) -> str | None:
        """Return the build key, or None while it waits for a fetch or a dependency."""
        if not self.has_dependencies(stage) or (pins := self.known_pins(stage)) is None:
            return None
        return data_digest(self.known_inputs(stage, pins))

    def known_inputs(self, stage: Stage, pins: Sequence[str] | None) -> keys.Inputs:
        """Return the key's inputs, without those that wait for a fetch or a dependency."""
        has_dependencies = self.has_dependencies(stage)
        outputs = self.outputs(stage.needs) if has_dependencies else {}
        blanks = [""] * len(stage.sources)
        inputs = identity.build_inputs(self.tasks[stage.name], pins or blanks, outputs)
        if pins is None:
            del inputs["sources"]
        if not has_dependencies:
            del inputs["dependencies"]
        return inputs

    def runtime(self, stage: Stage) -> Runtime:
        return runtime_of(self.plan.closure([stage.name]), self.plan.profile, self.host)

    def check_key(self, stage: Stage) -> str:
        settings, outputs = self.runtime(stage).effects(), self.outputs([stage.name])
        return keys.check_key(stage, settings, outputs, identity.CODE_VERSIONS)


def read_state(
    plan: Plan,
    host: Host,
    home: Home,
    fetcher: Fetcher,
    local_disk: Path | None = None,
    rebuild: Collection[str] = (),
) -> BuildState:
    """Return the state as the store has it now. Nothing is written."""
    store = Store(home.store, plan.profile.trusted_keys)
    history = EarlierBuilds(store, Roots(home.roots), plan.name, _project(fetcher))
    tasks = plan_tasks(plan, host.compiler, host.machine, host.facts)
    state = BuildState(plan, host, home, fetcher, store, history, tasks, local_disk)
    return state.with_stored_builds(rebuild)


def record_use(state: BuildState, prefix: Path, *, is_assembled: bool = False) -> None:
    """Note which slots and builds the stack uses, for `gc` to keep and `why` to compare with."""
    slots = tuple(task.slot_name for task in state.tasks.values())
    used = {name: built.key for name, built in state.built.items()}
    root = Root(state.plan.name, str(prefix), slots, used, is_assembled, _project(state.fetcher))
    Roots(state.home.roots).record(root)


def _project(fetcher: Fetcher) -> str:
    return str(as_written(fetcher.lock.path).parent)
