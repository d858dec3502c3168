"""`report`: the text about one prefix, or about how two differ, in the form that was asked for."""

import json
from pathlib import Path

import msgspec

from forgebuild.evidence.report.markup import as_html, as_markdown
from forgebuild.evidence.report.notes import Notes, Section, release_notes, timeline
from forgebuild.plan.changes import changes
from forgebuild.prefix.manifest import Manifest, StageRecord, read_history, whole_manifest
from forgebuild.prefix.needs import linkages, needs_of
from forgebuild.system.errors import Damaged, InputError
from forgebuild.system.files import data_digest, record_text

_STACK_SETTINGS = ("stack", "profile", "optimize", "blas", "accelerator", "compiler")
_FORMS_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "cyclonedx"}


class Change(msgspec.Struct, frozen=True):
    subject: str
    text: str


def form_for(output: Path | None) -> str:
    return _FORMS_BY_SUFFIX.get(output.suffix if output else "", "markdown")


def report_prefix(root: Path, form: str) -> str:
    manifest = whole_manifest(root)
    if form == "cyclonedx":
        from forgebuild.evidence.report.sbom import bill_of_materials  # Its licence list is large.

        return json.dumps(bill_of_materials(manifest, root), indent=2) + "\n"
    needs = needs_of(root, manifest.files, linkages(root, manifest.files))
    history = read_history(root)
    if form != "json":
        return _marked_up(release_notes(manifest, history, needs), form)
    fields = msgspec.to_builtins(manifest)
    del fields["generated"]
    for stage in fields["stages"]:
        for bulky in ("files", "inputs", "check_env"):
            del stage[bulky]
        stage["checks"] = [check["run"] for check in stage["checks"]]
    fields |= {"needs": needs, "timeline": timeline(history)}
    fields |= {"tests": history.tests_of(manifest), "origins": history.stages}
    return record_text(fields, indent=2)


def report_changes(old: Path, new: Path, form: str) -> str:
    if form == "cyclonedx":
        raise InputError("--diff has no CycloneDX form", "Use markdown, html or --json.")
    found = _differences(whole_manifest(old), whole_manifest(new))
    if form == "json":
        return record_text({"changes": found}, indent=2)
    rows = [(change.subject, change.text) for change in found]
    section = Section("Changes", "" if rows else "There are none.", ("In", "Change"), rows)
    lead = f"From {old} to {new}, as they were built. `verify` lists what was changed later."
    return _marked_up(Notes("Two builds compared", lead, [section]), form)


def _marked_up(notes: Notes, form: str) -> str:
    return as_html(notes) if form == "html" else as_markdown(notes)


def _differences(old: Manifest, new: Manifest) -> list[Change]:
    found = [
        Change(name, f"from {getattr(old, name)} to {getattr(new, name)}")
        for name in _STACK_SETTINGS
        if getattr(old, name) != getattr(new, name)
    ]
    if old.runtime != new.runtime:
        found.append(Change("activate", "its settings or its CPU changed"))
    then = {stage.name: stage for stage in old.stages}
    now = {stage.name: stage for stage in new.stages}
    for name in now | then:
        if name not in then:
            found.append(Change(name, f"added, at {now[name].version}"))
        elif name not in now:
            found.append(Change(name, f"removed; it was {then[name].version}"))
        else:
            found += [Change(name, text) for text in _stage_differences(then[name], now[name])]
    return found


def _stage_differences(old: StageRecord, new: StageRecord) -> list[str]:
    for stage in (old, new):
        if data_digest(stage.inputs) != stage.key and not stage.is_closed:
            raise Damaged(
                f"a manifest is damaged: {stage.name}'s inputs do not match its key",
                "Build or copy that prefix again.",
            )
    old_patches = [patch.name for patch in old.patches]
    texts = changes(old.inputs, new.inputs, old_patches, [patch.name for patch in new.patches])
    if old.license != new.license:
        texts.append(f"licence changed from {old.license} to {new.license}")
    then, now = old.python_packages, new.python_packages
    if len(then | now) > 1:  # A single package's version is the stage's, and is named already.
        for name in then | now:
            before, after = then.get(name, "none"), now.get(name, "none")
            if before != after:
                texts.append(f"package {name} changed from {before} to {after}")
    count = sum(old.files.get(name) != new.files.get(name) for name in old.files | new.files)
    if count:
        texts.append(f"{count} of its files {'differs' if count == 1 else 'differ'}")
    return texts
