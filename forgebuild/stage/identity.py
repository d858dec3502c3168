"""What identifies a stage's build, and how that differs from an earlier one.

A stage and the engine both go by these, so that `status` and `why` say what `build` would do.
"""

from collections.abc import Mapping, Sequence

from forgebuild.plan.changes import changes
from forgebuild.plan.keys import Inputs
from forgebuild.plan.task import Task
from forgebuild.prefix import relocate
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Stage
from forgebuild.stage import wrapper
from forgebuild.store.store import BuildRecord

# Of our own code that shapes an output.
CODE_VERSIONS = {"relocation": relocate.VERSION, "compiler wrapper": wrapper.VERSION}


def known_pins(stage: Stage, fetcher: Fetcher) -> list[str] | None:
    """Return each source's pin, or None if one must first be fetched or resolved."""
    pins = [fetcher.known_pin(placed.source) for placed in stage.sources]
    if None in pins:
        return None
    return [pin for pin in pins if pin]


def outputs_of(builds: Mapping[str, BuildRecord]) -> dict[str, str]:
    return {name: built.output for name, built in builds.items()}


def build_inputs(task: Task, pins: Sequence[str], outputs: Mapping[str, str]) -> Inputs:
    """Return what is hashed into the build key. `outputs` are those of the dependencies."""
    return task.inputs(pins, outputs, CODE_VERSIONS)


def differences(earlier: BuildRecord, stage: Stage, inputs: Inputs) -> list[str]:
    """Say in words how these inputs differ from those of an earlier build."""
    patch_names = [patch.name for patch in stage.patches]
    return changes(earlier.inputs, inputs, earlier.patch_names, patch_names)
