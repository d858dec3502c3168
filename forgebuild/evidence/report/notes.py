"""What release notes say, apart from how they are marked up. All of it is plain text."""

import os

import msgspec

from forgebuild.evidence.report.timeline import Span
from forgebuild.prefix.manifest import Manifest, StageRecord
from forgebuild.prefix.needs import Needs
from forgebuild.system.activity import Activity, Wait
from forgebuild.system.units import duration, size

_WAITS: dict[Wait, str] = {
    "other stages": "Held by other stages",
    "memory": "Short of memory",
    "other nodes": "Waiting for other nodes",
    "its own order": "No work ready",
}


class Section(msgspec.Struct, frozen=True):
    title: str
    text: str = ""
    heading: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    spans: tuple[Span, ...] = ()  # One for each row, where a picture can be drawn.


class Notes(msgspec.Struct, frozen=True):
    title: str
    summary: str
    sections: tuple[Section, ...]


def release_notes(
    manifest: Manifest, needs: Needs, spans: list[Span], tests: list[Section]
) -> Notes:
    stages, files = manifest.stages, manifest.files
    summary = (
        f"Built with the profile {manifest.profile} at the level {manifest.optimize}, for "
        f"{manifest.runtime.cpu or manifest.runtime.arch}. It is "
        f"{size(sum(entry.size for entry in files.values()))} in {len(files)} files. "
        "Copy it anywhere, and source its activate."
    )
    sections = (
        Section(
            "Contents",
            heading=("Stage", "Version", "Licence", "Purpose"),
            rows=tuple((s.name, s.version, s.license or "not stated", s.summary) for s in stages),
        ),
        *_python_packages(manifest),
        _host(manifest, needs),
        *tests,
        Section(
            "Known issues",
            "" if manifest.known_issues else "None is recorded for these stages.",
            ("Issue", "Remedy"),
            tuple((issue.cause, issue.remedy) for issue in manifest.known_issues),
        ),
        Section(
            "Compiler and flags",
            manifest.compiler,
            ("Stage", "Flags", "Its programs flush denormals", "Evidence"),
            tuple((s.name, *_compiled(s), _evidence(s)) for s in stages),
        ),
        Section(
            "Sources",
            "A folder, or a list of wheels, has one checksum over all that it holds.",
            heading=("Stage", "From", "Checksum or commit"),
            rows=tuple((s.name, ", ".join(x.locations), x.pin) for s in stages for x in s.sources),
        ),
        Section(
            "Patches",
            "" if any(stage.patches for stage in stages) else "None was applied.",
            ("Stage", "Patch", "Checksum"),
            tuple((s.name, patch.name, patch.sha256) for s in stages for patch in s.patches),
        ),
        _timeline(spans),
        *_cores(spans),
    )
    return Notes(f"{manifest.stack}: release notes", summary, sections)


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _python_packages(manifest: Manifest) -> list[Section]:
    rows = [(*each, s.name) for s in manifest.stages for each in s.python_packages.items()]
    rows.sort(key=lambda row: row[0].lower())
    heading = ("Package", "Version", "Stage")
    return [Section("Python packages", "", heading, tuple(rows))] if rows else []


def _compiled(stage: StageRecord) -> tuple[str, str]:
    if stage.is_prebuilt:
        return "none: it came as wheels", ""
    return " ".join(stage.flags), _yes(stage.flushes_denormals)


def _evidence(stage: StageRecord) -> str:
    count = len(stage.checks)
    parts = [f"{count} check{'s' * (count > 1)} passed in a moved copy"] if count else []
    if arrival := stage.arrival:
        reached = arrival.units - len(arrival.cancelled)
        parts.append(f"{arrival.level} reached {reached} of {arrival.units} files")
        parts += _other_levels(arrival.cancelled)
    elif not stage.is_prebuilt:
        parts.append("no record of compile commands")
    return "; ".join(parts)


def _other_levels(levels: dict[str, str]) -> list[str]:
    """Which part of the source got each level that is not the stage's."""
    parts = []
    for level in sorted(set(levels.values())):
        files = [name.lstrip("/") for name in levels if levels[name] == level]
        where = files[0]
        if len(files) > 1:
            where = f"{len(files)} files in {os.path.commonpath(files) or 'several folders'}"
        parts.append(f"{level} for {where}")
    return parts


def _host(manifest: Manifest, needs: Needs) -> Section:
    runtime = manifest.runtime
    found = {name: detail for stage in manifest.stages for name, detail in stage.requires.items()}
    rows = (
        ("CPU", f"{runtime.cpu or runtime.arch} {' '.join(runtime.cpu_features)}".strip()),
        *((family.lower(), f"{version} or newer") for family, version in needs.versions.items()),
        ("Compiler's libraries", runtime.compiler_root),
        ("Modules, as built with", " ".join(runtime.modules)),
        ("Folders of the site", ", ".join(runtime.site_folders)),
        ("Libraries", ", ".join(needs.libraries)),
        *((f"{name}, as built against", detail) for name, detail in found.items()),
    )
    return Section(
        "What the host must provide", "", ("Need", "Detail"), tuple(r for r in rows if r[1])
    )


def _timeline(spans: list[Span]) -> Section:
    path = [span for span in spans if span.is_critical]
    text = (
        f"The critical path takes {duration(sum(span.seconds for span in path))}: "
        f"{', '.join(span.name for span in path)}. Each stage is shown from when its dependencies "
        "were done, with its own time over all attempts, and without pauses between jobs."
    )
    rows = tuple(
        (s.name, duration(s.start), duration(s.seconds), _yes(s.is_critical), s.finished)
        for s in spans
    )
    heading = ("Stage", "Start", "Time", "Critical", "Finished")
    return Section("Timeline", text if spans else "None is recorded.", heading, rows, tuple(spans))


def _cores(spans: list[Span]) -> list[Section]:
    """How the job pool was used while each stage compiled, in shares of the pool."""
    timed = [(span, span.activity) for span in spans if span.activity and span.activity.seconds]
    if not timed:
        return []
    path = sum((activity for span, activity in timed if span.is_critical), Activity())
    text = "Shares of the job pool while each stage compiled: in use, or why it was not."
    if path.seconds:
        used, *unused = _shares(path)
        reasons = ", ".join(
            f"{s} {name.lower()}" for s, name in zip(unused, _WAITS.values(), strict=True)
        )
        text += f" The critical path used {used} of the jobs. The rest: {reasons}."
    rows = tuple((span.name, duration(each.seconds), *_shares(each)) for span, each in timed)
    return [Section("Cores", text, ("Stage", "Compiling", "In use", *_WAITS.values()), rows)]


def _shares(activity: Activity) -> list[str]:
    parts = (activity.job_seconds, *(activity.unused.get(wait, 0) for wait in _WAITS))
    return [f"{part / (activity.pool_seconds or 1):.0%}" for part in parts]
