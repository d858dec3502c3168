"""Trying the patches of stages that must wait, so that a misfit does not fail hours in."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from forgebuild.engine.state import BuildState
from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, Notice, StageIdle, StepStarted


def try_patches(state: BuildState, stages: Sequence[Stage], emit: Emit) -> None:
    """Raise for all the stages whose patches do not apply. Their sources must be fetched.

    A stage that waits for no other is left out, since its own first step is to apply them.
    """
    names = {stage.name for stage in stages}
    failures = []
    for stage in stages:
        if not stage.patches or names.isdisjoint(stage.needs):
            continue
        emit(StepStarted(stage.name, "try patches"))
        try:
            _apply_in_scratch(state, stage)
        except Stopped:
            raise
        except ForgeError as error:
            failures.append(f"{stage.name}: patch failed: {error.message}")
        except OSError as error:  # $TMPDIR may be smaller than the disk that the stage will use.
            emit(Notice(stage.name, f"warning: its patches were not tried ahead: {error}"))
        finally:
            emit(StageIdle(stage.name))
    if failures:
        raise ForgeError(
            "\n".join(failures),
            "Nothing was compiled. `forgebuild patch edit STACK STAGE` opens the source to fix it.",
        )


def _apply_in_scratch(state: BuildState, stage: Stage) -> None:
    if (pins := state.known_pins(stage)) is None:
        return
    with TemporaryDirectory(prefix="forgebuild-patches-") as scratch:
        tree = Path(scratch).resolve() / "source"
        state.fetcher.lay_out(stage, pins, tree)
        for patch in stage.patches:
            apply_patch(patch, tree)
