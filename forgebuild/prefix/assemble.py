"""From the store to the prefix that the user gets."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.host.probe import Host
from forgebuild.plan.builders.environment import check_settings
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.prefix.activation.scripts import activate_script, lua_module, run_script, tcl_module
from forgebuild.prefix.layout import Layout, collision, combine, copy_from_store, damaged
from forgebuild.prefix.manifest import (
    Changes,
    History,
    Manifest,
    Origin,
    PatchRecord,
    SourceRecord,
    StageRecord,
    read_history,
)
from forgebuild.prefix.project import CarriedProject
from forgebuild.prefix.python import startup_files
from forgebuild.prefix.runtime import Runtime, for_files, runtime_of
from forgebuild.prefix.update import Delivery, updating
from forgebuild.sources.fetcher import locations
from forgebuild.spec.issues import known_issues
from forgebuild.spec.stage import Archive, Stage
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.copying import write_file
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import record_text
from forgebuild.system.secrets import public
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, TreeEntry

# The parts of a stage's record, and of its inputs, that repeat what the user wrote.
_AS_WRITTEN = ("summary", "flags", "options", "requires", "check_env", "measure")
_OF_THE_RECIPE = ("env", "configure", "build", "install")


def assemble(
    plan: Plan,
    host: Host,
    built: Mapping[str, BuildRecord],
    store: Store,
    project: CarriedProject,
    to: Path,
    emit: Emit,
    stop: Stop,
) -> None:
    layout = combine(store, {stage.name: built[stage.name].output for stage in plan.delivered})
    runtime = for_files(runtime_of(plan.delivered, plan.profile, host), layout)
    texts = {
        "activate": os.fsencode(activate_script(runtime)),
        "run": os.fsencode(run_script()),
        f"modulefiles/{plan.name}": os.fsencode(tcl_module(plan.name, runtime, "..")),
        f"modulefiles/{plan.name}.lua": os.fsencode(lua_module(plan.name, runtime)),
        **startup_files(layout),
    }
    for name in texts:
        if name in layout:
            raise collision(name, "forgebuild", layout[name].owner)
    generated = {name: _entry(text) for name, text in texts.items()}
    manifest = _manifest(plan, host, built, layout, runtime, generated)
    stages = tuple(_without_secrets(stage, project) for stage in manifest.stages)
    manifest = replace(manifest, stages=stages, project=project)

    def write(name: str, path: str) -> bool:
        if name in texts:
            return write_file(path, generated[name], [texts[name]], None)
        return copy_from_store(name, layout[name], path, keep_time=True)

    origins = {name: _origin(built[name], stage) for name, stage in plan.stages.items()}
    with updating(to, "prefix", emit, stop) as update:
        if update.held and update.held.stack != manifest.stack:
            emit(Notice("prefix", f"it held the stack {update.held.stack}, now replaced"))
        elif update.held and update.held.variant not in ("", manifest.variant):
            replaced = f"it held the variant {update.held.variant}, now replaced"
            emit(Notice("prefix", f"{replaced}; --variant keeps each in a folder of its own"))
        update.apply(
            Delivery(
                stack=manifest.stack,
                files=manifest.files,
                write=write,
                damage=lambda name: damaged(name, layout[name]),
                manifest=record_text(manifest),
                history=History(origins, tuple(read_history(to).tests_of(manifest))),
                changes=Changes(),
            )
        )


def _origin(built: BuildRecord, stage: Stage) -> Origin:
    return Origin(
        host=built.host,
        finished=built.finished,
        seconds=built.seconds,
        needs=stage.needs,
        taken_from=public(built.taken_from),
        signed_by=built.signed_by,
        activity=built.activity,
        compiled=built.compiled,
        cached=built.cached,
    )


def _manifest(
    plan: Plan,
    host: Host,
    built: Mapping[str, BuildRecord],
    layout: Layout,
    runtime: Runtime,
    generated: Contents,
) -> Manifest:
    profile, stages = plan.profile, plan.delivered
    files: dict[str, Contents] = {stage.name: {} for stage in stages}
    for name, item in layout.items():
        files[item.owner][name] = item.entry
    issues = known_issues(plan.catalog)
    return Manifest(
        stack=plan.name,
        profile=profile.name,
        optimize=profile.optimize,
        blas=profile.blas,
        accelerator=profile.accelerator,
        compiler=host.compiler.banners[0],
        emulator=profile.emulator,
        from_host=plan.from_host,
        runtime=runtime,
        known_issues=tuple(
            issue for issue in issues if issue.concerns(set(files), host.machine.arch, profile.blas)
        ),
        stages=tuple(_stage_record(s, plan, host, built[s.name], files[s.name]) for s in stages),
        generated=generated,
        variant=profile.variant,
    )


def _stage_record(
    stage: Stage, plan: Plan, host: Host, built: BuildRecord, files: Contents
) -> StageRecord:
    # A local path says nothing at the far end, and would make equal builds differ.
    sources = (
        SourceRecord(
            placed.dir,
            tuple(map(_portable, locations(placed.source))),
            given["pin"],
            isinstance(placed.source, Archive),
        )
        for placed, given in zip(stage.sources, built.inputs["sources"], strict=True)
    )
    return StageRecord(
        name=stage.name,
        version=stage.version,
        summary=stage.summary,
        license=stage.license,
        cpe=stage.cpe,
        optimize=stage.optimize,
        flags=code_flags(stage, plan.profile, host.compiler, host.machine),
        flushes_denormals=stage.flushes,
        flag_coverage=built.flag_coverage,
        options=stage.options,
        depends=plan.delivered_needs(stage),
        requires={need.name: host.finding(stage, need).detail for need in stage.requires},
        sources=tuple(sources),
        patches=tuple(PatchRecord(patch.name, patch.sha256) for patch in stage.patches),
        checks=stage.checks,
        check_env=check_settings(stage, plan.profile, host.compiler, host.machine),
        measure=stage.measure,
        harmless_traces=stage.harmless_traces,
        key=built.key,
        output=built.output,
        inputs=built.inputs,
        files=files,
    )


def _without_secrets(stage: StageRecord, project: CarriedProject) -> StageRecord:
    """Return the record with only what may travel. A key's inputs never held a secret."""
    checks = [
        check
        for check in stage.checks
        if not any(project.has_closed(stage.name, file) for file in check.files)
    ]
    if project.has_closed(stage.name):
        inputs = stage.inputs | dict.fromkeys(_OF_THE_RECIPE, ())
        stage, checks = replace(stage, inputs=inputs, measure=(), is_closed=True), []
    written = {name: getattr(stage, name) for name in _AS_WRITTEN} | {"checks": checks}
    fields = msgspec.to_builtins(replace(stage, files={})) | public(msgspec.to_builtins(written))
    return replace(msgspec.convert(fields, StageRecord), files=stage.files)


def _portable(location: str) -> str:
    is_local = location.startswith(("/", "file:", "git:/", "git:file:"))
    return f"local:{location.rpartition('/')[2]}" if is_local else location


def _entry(data: bytes) -> TreeEntry:
    return TreeEntry("file", data.startswith(b"#!"), len(data), hashlib.sha256(data).hexdigest())
