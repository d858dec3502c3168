"""A plan's tasks on this machine, and which of them the store holds."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from forgebuild.host.probe import Host
from forgebuild.plan import keys
from forgebuild.plan.plan import Plan
from forgebuild.plan.task import plan_tasks
from forgebuild.prefix import relocate
from forgebuild.prefix.runtime import Runtime, runtime_of
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Stage
from forgebuild.stage.workdir.local_disk import placed_slot
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.roots import Root, Roots
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.files import data_digest
from forgebuild.system.home import Home


class Ledger:
    def __init__(
        self, plan: Plan, host: Host, home: Home, fetcher: Fetcher, local_disk: Path | None = None
    ) -> None:
        self.plan = plan
        self.host = host
        self.home = home
        self.fetcher = fetcher
        self.store = Store(home.store, plan.profile.trusted_keys)
        self.roots = Roots(home.roots)
        self.tasks = plan_tasks(plan, host.compiler, host.machine, host.facts)
        self.built: dict[str, BuildRecord] = {}  # Grows as stages are found, or finish.
        self._local_disk = local_disk
        self._project = str(fetcher.lock.path.parent)

    def slot(self, name: str) -> Slot:
        """On the disk where its work now is."""
        return placed_slot(self.home.work / self.tasks[name].slot_name, self._local_disk)

    def outputs(self, names: Iterable[str]) -> dict[str, str]:
        """Of these stages and of all that they need at run time."""
        return {stage.name: self.built[stage.name].output for stage in self.plan.closure(names)}

    def known_pins(self, stage: Stage) -> list[str] | None:
        pins = [self.fetcher.known_pin(placed.source) for placed in stage.sources]
        return None if None in pins else [pin for pin in pins if pin]

    def build_inputs(self, stage: Stage, pins: Sequence[str]) -> keys.Inputs:
        return self.tasks[stage.name].inputs(pins, self.outputs(stage.needs), relocate.VERSION)

    def build_key(self, stage: Stage, pins: Sequence[str]) -> str:
        return data_digest(self.build_inputs(stage, pins))

    def known_inputs(self, stage: Stage, pins: Sequence[str] | None) -> keys.Inputs:
        """Without the parts that wait for a fetch or a dependency."""
        outputs = self.outputs(stage.needs) if self._has_dependencies(stage) else None
        blanks = [""] * len(stage.sources)
        inputs = self.tasks[stage.name].inputs(pins or blanks, outputs or {}, relocate.VERSION)
        unknown = {"sources": pins is None, "dependencies": outputs is None}
        return {part: value for part, value in inputs.items() if not unknown.get(part)}

    def earlier_build(self, stage: Stage) -> BuildRecord | None:
        """The one that this stack last used, or else the newest of that name."""
        key = self._earlier_keys.get(stage.name)
        return (self.store.find(key) if key else None) or self._newest_builds.get(stage.name)

    # These two are read once, or each stage would read every other's record.
    @cached_property
    def _earlier_keys(self) -> dict[str, str]:
        root = self.roots.latest(self.plan.name, self._project)
        return root.keys if root else {}

    @cached_property
    def _newest_builds(self) -> dict[str, BuildRecord]:
        return {built.inputs["name"]: built for built in self.store.builds()}

    def record_use(self, prefix: Path, *, is_assembled: bool = False) -> None:
        slots = tuple(task.slot_name for task in self.tasks.values())
        used = {name: built.key for name, built in self.built.items()}
        root = Root(self.plan.name, str(prefix), slots, used, is_assembled, self._project)
        self.roots.record(root)

    def runtime(self, stage: Stage) -> Runtime:
        return runtime_of(self.plan.closure([stage.name]), self.plan.profile, self.host)

    def check_key(self, stage: Stage) -> str:
        return keys.check_key(stage, self.runtime(stage).effects(), self.outputs([stage.name]))

    def is_checked(self, stage: Stage) -> bool:
        return self.store.has_passed(self.check_key(stage))

    def _has_dependencies(self, stage: Stage) -> bool:
        return all(name in self.built for name in stage.needs)
