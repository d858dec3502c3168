"""What release notes say, apart from how they are marked up. All of it is plain text."""

import os
from collections.abc import Sequence

import msgspec

from forgebuild.prefix.manifest import History, Manifest, Origin, StageRecord, SuiteRecord
from forgebuild.prefix.needs import Needs
from forgebuild.system.activity import Activity, Wait
from forgebuild.system.units import duration, size

_WAITS: dict[Wait, str] = {
    "other stages": "Held by other stages",
    "memory": "Short of memory",
    "other nodes": "Waiting for other nodes",
    "its own order": "No work ready",
}

Row = tuple[str, ...]


class Span(msgspec.Struct, frozen=True):
    """A stage's place in the time of its build."""

    name: str
    start: float
    seconds: float
    is_critical: bool
    finished: str
    activity: Activity | None = None


class Section(msgspec.Struct, frozen=True):
    title: str
    text: str = ""
    heading: Row = ()
    rows: Sequence[Row] = ()
    spans: Sequence[Span] = ()  # One for each row, where a picture can be drawn.


class Notes(msgspec.Struct, frozen=True):
    title: str
    summary: str
    sections: list[Section]


def release_notes(manifest: Manifest, history: History, needs: Needs) -> Notes:
    files, spans = manifest.files, timeline(history)
    summary = (
        f"Built with the profile {manifest.profile} at the level {manifest.optimize}, for "
        f"{manifest.runtime.cpu or manifest.runtime.arch}. It is "
        f"{size(sum(entry.size for entry in files.values()))} in {len(files)} files. "
        "Copy it anywhere, and source its activate."
    )
    records = history.tests_of(manifest)
    sections = [
        _contents(manifest.stages),
        _python_packages(manifest.stages),
        _host(manifest, needs),
        _test_suites(records),
        _failed_tests(records),
        _origins(manifest, history),
        _known_issues(manifest),
        _flags(manifest),
        _sources(manifest.stages),
        _patches(manifest.stages),
        _timeline(spans),
        _cores(spans),
    ]
    sections = [section for section in sections if section.text or section.rows]
    return Notes(f"{manifest.stack}: release notes", summary, sections)


def timeline(history: History) -> list[Span]:
    """Start each stage when its dependencies end, and mark the chain that sets the length."""
    stages = history.stages
    ends: dict[str, float] = {}
    for name, origin in stages.items():
        ends[name] = origin.seconds + max((ends.get(need, 0) for need in origin.needs), default=0)
    critical, candidates = set(), list(ends)
    while candidates:
        last = max(candidates, key=ends.__getitem__)
        critical.add(last)
        candidates = [need for need in stages[last].needs if need in ends and need not in critical]
    spans = []
    for name, origin in stages.items():
        start, is_critical = ends[name] - origin.seconds, name in critical
        spans.append(
            Span(name, start, origin.seconds, is_critical, origin.finished, origin.activity)
        )
    return sorted(spans, key=lambda span: span.start)


def _contents(stages: Sequence[StageRecord]) -> Section:
    rows = [(s.name, s.version, s.license or "not stated", s.summary) for s in stages]
    return Section("Contents", "", ("Stage", "Version", "Licence", "Purpose"), rows)


def _python_packages(stages: Sequence[StageRecord]) -> Section:
    rows = [(*package, stage.name) for stage in stages for package in stage.python_packages.items()]
    rows.sort(key=lambda row: row[0].lower())
    return Section("Python packages", "", ("Package", "Version", "Stage"), rows)


def _host(manifest: Manifest, needs: Needs) -> Section:
    runtime = manifest.runtime
    found = {name: detail for stage in manifest.stages for name, detail in stage.requires.items()}
    details = [
        ("CPU", f"{runtime.cpu or runtime.arch} {' '.join(runtime.cpu_features)}".strip()),
        *((family.lower(), f"{version} or newer") for family, version in needs.versions.items()),
        ("Compiler's libraries", runtime.compiler_root),
        ("Modules, as built with", " ".join(runtime.modules)),
        ("Folders of the site", ", ".join(runtime.site_folders)),
        ("Libraries", ", ".join(needs.libraries)),
        *((f"{name}, as built against", detail) for name, detail in found.items()),
    ]
    rows = [(need, detail) for need, detail in details if detail]
    return Section("What the host must provide", "", ("Need", "Detail"), rows)


def _test_suites(records: Sequence[SuiteRecord]) -> Section:
    if not records:
        return Section("Test suites", "Not run on this build. `forgebuild test` runs them.")
    rows = []
    for record in records:
        counts = (record.passed, record.failed, record.known, record.skipped)
        circumstances = f"{record.finished[:10]} on {record.host}"
        if record.emulated:
            circumstances += ", emulated"
        if record.altered:
            circumstances += ", with files changed since the build"
        rows.append((record.name, record.tier, *map(str, counts), circumstances))
    heading = ("Suite", "Tier", "Passed", "Failed", "Known failures", "Skipped", "Run")
    return Section("Test suites", "The packages' own, run on a moved copy.", heading, rows)


def _failed_tests(records: Sequence[SuiteRecord]) -> Section:
    rows = []
    for record in records:
        for failure in record.failures:
            message = " ".join(failure.message.split())[:200]
            rows.append((record.name, failure.test, "failed", message))
        for test, cause in record.known_failures.items():
            rows.append((record.name, test, "known failure", cause))
        for test, cause in record.left_out.items():
            rows.append((record.name, test, "left out, as it crashes", cause))
        for test in record.now_passing:
            rows.append((record.name, test, "a known failure that now passes", ""))
    distinct = list(dict.fromkeys(rows))  # Both tiers may have run the same test.
    return Section("Failed tests", "", ("Suite", "Test", "Outcome", "Cause or message"), distinct)


def _origins(manifest: Manifest, history: History) -> Section:
    rows = [(name, each.host, _route(each), _units(each)) for name, each in history.stages.items()]
    text = "" if rows else "It is not recorded."
    if names := ", ".join(manifest.developed):
        text = f"{names} came from --develop, and may differ from a clean build."
    heading = ("Stage", "Built on", "Taken from", "Units")
    return Section("Where each stage came from", text, heading, rows)


def _route(origin: Origin) -> str:
    if not origin.taken_from:
        return "no remote"
    checked = f"signed by {origin.signed_by}" if origin.signed_by else "no signature checked"
    return f"{origin.taken_from}, {checked}"


def _units(origin: Origin) -> str:
    if not (origin.compiled or origin.cached):
        return ""
    return f"{origin.compiled} compiled, {origin.cached} from the cache"


def _known_issues(manifest: Manifest) -> Section:
    rows = [(issue.cause, issue.remedy) for issue in manifest.known_issues]
    text = "" if rows else "None is recorded for these stages."
    return Section("Known issues", text, ("Issue", "Remedy"), rows)


def _flags(manifest: Manifest) -> Section:
    rows = []
    for stage in manifest.stages:
        flags, flushes = " ".join(stage.flags), _yes_or_no(stage.flushes_denormals)
        if stage.is_prebuilt:
            flags, flushes = "none: it came as wheels", ""
        rows.append((stage.name, flags, flushes, _evidence(stage)))
    heading = ("Stage", "Flags", "Its programs flush denormals", "Evidence")
    return Section("Compiler and flags", manifest.compiler, heading, rows)


def _evidence(stage: StageRecord) -> str:
    parts = []
    if count := len(stage.checks):
        parts.append(f"{count} {'check' if count == 1 else 'checks'} passed in a moved copy")
    if coverage := stage.flag_coverage:
        reached = coverage.units - len(coverage.cancelled)
        parts.append(f"{coverage.level} reached {reached} of {coverage.units} files")
        parts += _other_levels(coverage.cancelled)
    elif not stage.is_prebuilt:
        parts.append("no record of compile commands")
    return "; ".join(parts)


def _other_levels(levels: dict[str, str]) -> list[str]:
    """Say which part of the source got each level that is not the stage's."""
    parts = []
    for level in sorted(set(levels.values())):
        files = [name.lstrip("/") for name in levels if levels[name] == level]
        where = files[0]
        if len(files) > 1:
            where = f"{len(files)} files in {os.path.commonpath(files) or 'several folders'}"
        parts.append(f"{level} for {where}")
    return parts


def _sources(stages: Sequence[StageRecord]) -> Section:
    rows = [(s.name, ", ".join(each.locations), each.pin) for s in stages for each in s.sources]
    text = "A folder, or a list of wheels, has one checksum over all that it holds."
    return Section("Sources", text, ("Stage", "From", "Checksum or commit"), rows)


def _patches(stages: Sequence[StageRecord]) -> Section:
    rows = [(stage.name, patch.name, patch.sha256) for stage in stages for patch in stage.patches]
    text = "" if rows else "None was applied."
    return Section("Patches", text, ("Stage", "Patch", "Checksum"), rows)


def _timeline(spans: list[Span]) -> Section:
    if not spans:
        return Section("Timeline", "None is recorded.")
    path = [span for span in spans if span.is_critical]
    text = (
        f"The critical path takes {duration(sum(span.seconds for span in path))}: "
        f"{', '.join(span.name for span in path)}. Each stage is shown from when its dependencies "
        "were done, with its own time over all attempts, and without pauses between jobs."
    )
    rows = [
        (s.name, duration(s.start), duration(s.seconds), _yes_or_no(s.is_critical), s.finished)
        for s in spans
    ]
    heading = ("Stage", "Start", "Time", "Critical", "Finished")
    return Section("Timeline", text, heading, rows, spans)


def _cores(spans: list[Span]) -> Section:
    """Show how the job pool was used while each stage compiled, in shares of the pool."""
    timed = [(span, span.activity) for span in spans if span.activity and span.activity.seconds]
    if not timed:
        return Section("Cores")
    text = "Shares of the job pool while each stage compiled: in use, or why it was not."
    on_path = sum((activity for span, activity in timed if span.is_critical), Activity())
    if on_path.seconds:
        used, *unused = _shares(on_path)
        reasons = zip(unused, _WAITS.values(), strict=True)
        rest = ", ".join(f"{share} {reason.lower()}" for share, reason in reasons)
        text += f" The critical path used {used} of the jobs. The rest: {rest}."
    rows = [(span.name, duration(each.seconds), *_shares(each)) for span, each in timed]
    return Section("Cores", text, ("Stage", "Compiling", "In use", *_WAITS.values()), rows)


def _shares(activity: Activity) -> list[str]:
    parts = (activity.job_seconds, *(activity.unused.get(wait, 0) for wait in _WAITS))
    return [f"{part / (activity.pool_seconds or 1):.0%}" for part in parts]


def _yes_or_no(is_so: bool) -> str:
    return "yes" if is_so else "no"
