"""From the store to the prefix that the user gets."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.probe import Host
from forgebuild.plan.plan import Plan
from forgebuild.prefix.activate import activate_script
from forgebuild.prefix.layout import Layout, combine, deliver
from forgebuild.prefix.manifest import (
    HISTORY,
    MANIFEST,
    CheckRecord,
    History,
    Manifest,
    Origin,
    PatchRecord,
    StageRecord,
)
from forgebuild.prefix.runtime import runtime_of
from forgebuild.prefix.update import PENDING, Update
from forgebuild.spec.stage import Stage
from forgebuild.store.store import Built, Store
from forgebuild.system.events import Emit, StageIdle, StepStarted
from forgebuild.system.files import record_text, write_durably, write_record
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, Entry, holds


def assemble(
    plan: Plan,
    host: Host,
    built: Mapping[str, Built],
    store: Store,
    prefix: Path,
    emit: Emit,
    stop: Stop,
) -> None:
    stages = plan.delivered
    layout = combine(store, {stage.name: built[stage.name].output for stage in stages})
    runtime = runtime_of(stages, plan.profile, host)
    activate = activate_script(runtime)
    manifest = Manifest(
        stack=plan.name,
        profile=plan.profile.name,
        from_host=plan.from_host,
        runtime=runtime,
        stages=tuple(_stage_record(stage, built[stage.name], layout) for stage in stages),
        generated={"activate": _text_entry(activate)},
    )
    text = record_text(manifest)
    if _is_current(prefix, text, manifest.files):
        return

    def write(name: str) -> None:
        if name == "activate":
            write_durably(prefix / name, activate)
        else:
            deliver(name, layout[name], prefix)

    emit(StepStarted("prefix", "assemble"))
    Update(prefix, "prefix", emit, stop).apply(manifest.files, write, text)
    origins = {s.name: Origin(built[s.name].host, built[s.name].finished) for s in stages}
    write_record(prefix / HISTORY, History(origins), indent=1)
    emit(StageIdle("prefix"))


def _stage_record(stage: Stage, built: Built, layout: Layout) -> StageRecord:
    return StageRecord(
        name=stage.name,
        version=stage.version,
        license=stage.license,
        optimize=stage.optimize,
        options=stage.options,
        depends=stage.depends,
        patches=tuple(PatchRecord(patch.name, patch.sha256) for patch in stage.patches),
        checks=tuple(CheckRecord(check.run, check.expect) for check in stage.checks),
        key=built.key,
        output=built.output,
        inputs=built.inputs,
        leftovers=built.leftovers,
        files={name: item.entry for name, item in layout.items() if item.owner == stage.name},
    )


def _text_entry(text: str) -> Entry:
    data = text.encode()
    return Entry("file", size=len(data), sha256=hashlib.sha256(data).hexdigest())


def _is_current(prefix: Path, manifest: str, files: Contents) -> bool:
    """Quick: only a file that changed after the manifest was written is read."""
    try:
        if (prefix / PENDING).exists() or (prefix / MANIFEST).read_text() != manifest:
            return False
        assembled = (prefix / MANIFEST).stat().st_mtime_ns
        for name, entry in files.items():
            status = os.lstat(f"{prefix}/{name}")
            resized = entry.kind == "file" and status.st_size != entry.size
            if (resized or status.st_ctime_ns >= assembled) and not holds(prefix / name, entry):
                return False
    except (FileNotFoundError, NotADirectoryError):
        return False
    return (prefix / HISTORY).exists()
