"""`report`: the text about one prefix, or about how two differ, in the form that was asked for."""

import json
from pathlib import Path

import msgspec

from forgebuild.evidence.report.difference import differences
from forgebuild.evidence.report.markdown import as_markdown
from forgebuild.evidence.report.notes import Notes, Section, release_notes
from forgebuild.evidence.report.origins import origins_section
from forgebuild.evidence.report.page import as_html
from forgebuild.evidence.report.sbom import bill_of_materials
from forgebuild.evidence.report.tests import suite_sections
from forgebuild.evidence.report.timeline import timeline
from forgebuild.prefix.manifest import read_history, whole_manifest
from forgebuild.prefix.needs import linkages, needs_of
from forgebuild.system.errors import InputError
from forgebuild.system.files import record_text

_FORMS_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "cyclonedx"}


def form_for(output: Path | None) -> str:
    return _FORMS_BY_SUFFIX.get(output.suffix if output else "", "markdown")


def report_prefix(root: Path, form: str) -> str:
    manifest = whole_manifest(root)
    if form == "cyclonedx":
        return json.dumps(bill_of_materials(manifest, root), indent=2) + "\n"
    needs = needs_of(manifest.files, linkages(root, manifest.files))
    history = read_history(root)
    spans, tests = timeline(history), history.tests_of(manifest)
    if form != "json":
        evidence = [*suite_sections(tests), origins_section(manifest, history)]
        return _marked_up(release_notes(manifest, needs, spans, evidence), form)
    fields = msgspec.to_builtins(manifest)
    del fields["generated"]
    for stage in fields["stages"]:
        for bulky in ("files", "inputs", "check_env"):
            del stage[bulky]
        stage["checks"] = [check["run"] for check in stage["checks"]]
    fields |= {"needs": needs, "timeline": spans, "tests": tests, "origins": history.stages}
    return record_text(fields, indent=2)


def report_changes(old: Path, new: Path, form: str) -> str:
    if form == "cyclonedx":
        raise InputError("--diff has no CycloneDX form", "Use markdown, html or --json.")
    found = differences(whole_manifest(old), whole_manifest(new))
    if form == "json":
        return record_text({"changes": found}, indent=2)
    rows = tuple((change.subject, change.text) for change in found)
    section = Section("Changes", "" if rows else "There are none.", ("In", "Change"), rows)
    lead = f"From {old} to {new}, as they were built. `verify` lists what was changed later."
    return _marked_up(Notes("Two builds compared", lead, (section,)), form)


def _marked_up(notes: Notes, form: str) -> str:
    return as_html(notes) if form == "html" else as_markdown(notes)
