"""What identifies a stage's build, and how that differs from an earlier one.

A stage and the engine both go by these, so that `status` and `why` say what `build` would do.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from forgebuild.plan.changes import changes
from forgebuild.plan.keys import Inputs
from forgebuild.plan.task import Task
from forgebuild.prefix import relocate
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Stage
from forgebuild.stage import wrapper
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.store import DIGEST, BuildRecord, Store
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import read_or_none, remove, write_unsynced
from forgebuild.system.home import Home
from forgebuild.system.trees import Contents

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


class _SourceFiles(msgspec.Struct, frozen=True):
    files: Contents


class Listings(msgspec.Struct, frozen=True):
    """The files of stored outputs and of local sources, by digest, for saying which changed."""

    home: Home
    store: Store
    fetcher: Fetcher

    def keep(self, slot: Slot, pins: Sequence[str]) -> None:
        """Keep the listings of a finished build's local sources, in place of its slot's last."""
        remove(slot.listings)
        for pin in pins:
            if files := self.fetcher.folder_contents(pin):
                write_unsynced(slot.listings / f"{pin}.json", _SourceFiles(files))

    def changed(self, slot_name: str, old: str | None, new: str | None) -> list[str]:
        slot = Slot(self.home.work / slot_name)
        before, after = self._files(slot, old or ""), self._files(slot, new or "")
        if before is None or after is None:
            return []
        return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))

    def _files(self, slot: Slot, digest: str) -> Contents | None:
        if not DIGEST.fullmatch(digest):
            return None
        if kept := read_or_none(slot.listings / f"{digest}.json", _SourceFiles):
            return kept.files
        with suppress(ForgeError):  # It is no output, or `gc` has removed it.
            return self.fetcher.folder_contents(digest) or self.store.contents(digest)
        return None


def differences(
    earlier: BuildRecord, stage: Stage, inputs: Inputs, listings: Listings
) -> list[str]:
    """Say in words how these inputs differ from those of an earlier build."""
    patch_names = [patch.name for patch in stage.patches]
    files_changed = partial(listings.changed, earlier.slot)
    return [
        *changes(earlier.inputs, inputs, earlier.patch_names, patch_names, files_changed),
        *(f"the host's {path} changed" for path in earlier.changed_host_files()),
    ]
