"""All that one stage is given. It reads nothing else of the build, and returns a `BuildRecord`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from forgebuild.host.probe import Host
from forgebuild.plan import keys
from forgebuild.plan.task import Task
from forgebuild.prefix.runtime import Runtime
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.stage import identity
from forgebuild.stage.compile_cache import CompileCache
from forgebuild.stage.pool.jobs import JobPool
from forgebuild.stage.pool.units import UnitBoard
from forgebuild.stage.workdir.local_disk import placed_slot
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.remote.cache import RemoteCache
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.events import Emit
from forgebuild.system.files import data_digest
from forgebuild.system.home import Home
from forgebuild.system.stop import Stop


class Services(msgspec.Struct, frozen=True):
    """What all the stages of one command share."""

    profile: Profile
    catalog: Catalog
    host: Host
    home: Home
    store: Store
    fetcher: Fetcher
    local_disk: Path | None
    pool: JobPool
    emit: Emit
    stop: Stop
    cache: CompileCache | None = None
    remote: RemoteCache | None = None
    gives_way: bool = False  # Whether to leave a stage to whoever has it, and not wait.
    board_for: Callable[[Stage], UnitBoard] | None = None  # Where other nodes may help.


class StageInput(msgspec.Struct, frozen=True):
    task: Task
    dependencies: Mapping[str, BuildRecord]  # All that its private prefix holds.
    run_time_dependencies: Mapping[str, BuildRecord]  # Those that a copy of it needs.
    runtime: Runtime  # The settings with which such a copy runs.
    earlier: BuildRecord | None  # The build that it is compared with, to say what changed.
    services: Services
    rebuild: bool = False

    def locate_slot(self) -> Slot:
        """Return the slot, on the disk where its work now is."""
        return placed_slot(self.services.home.work / self.task.slot_name, self.services.local_disk)

    def build_inputs(self, pins: Sequence[str]) -> keys.Inputs:
        return identity.build_inputs(self.task, pins, identity.outputs_of(self.dependencies))

    def build_key(self, pins: Sequence[str]) -> str:
        return data_digest(self.build_inputs(pins))

    def outputs_with(self, built: BuildRecord) -> dict[str, str]:
        """Return the outputs that make up a working copy of this build."""
        outputs = identity.outputs_of(self.run_time_dependencies)
        return outputs | {self.task.stage.name: built.output}

    def check_key(self, built: BuildRecord) -> str:
        settings, outputs = self.runtime.effects(), self.outputs_with(built)
        return keys.check_key(self.task.stage, settings, outputs, identity.CODE_VERSIONS)
