"""The part of the release notes that gives the results of `forgebuild test`."""

from collections.abc import Sequence

from forgebuild.evidence.report.notes import Section
from forgebuild.prefix.manifest import SuiteRecord


def suite_sections(records: Sequence[SuiteRecord]) -> list[Section]:
    if not records:
        return [Section("Test suites", "Not run on this build. `forgebuild test` runs them.")]
    heading = ("Suite", "Tier", "Passed", "Failed", "Known failures", "Skipped", "Run")
    rows = tuple(
        (r.name, r.tier, *map(str, (r.passed, r.failed, r.known, r.skipped)), _circumstances(r))
        for r in records
    )
    summary = Section("Test suites", "The packages' own, run on a moved copy.", heading, rows)
    # Both tiers may have run the same test.
    details = tuple(dict.fromkeys(row for record in records for row in _details(record)))
    columns = ("Suite", "Test", "Outcome", "Cause or message")
    return [summary, Section("Failed tests", "", columns, details)] if details else [summary]


def _circumstances(record: SuiteRecord) -> str:
    parts = [f"{record.finished[:10]} on {record.host}"]
    if record.emulated:
        parts.append("emulated")
    if record.altered:
        parts.append("with files changed since the build")
    return ", ".join(parts)


def _details(record: SuiteRecord) -> list[tuple[str, ...]]:
    rows = (
        *((each.test, "failed", " ".join(each.message.split())[:200]) for each in record.failures),
        *((test, "known failure", cause) for test, cause in record.known_failures.items()),
        *((test, "left out, as it crashes", cause) for test, cause in record.left_out.items()),
        *((test, "a known failure that now passes", "") for test in record.now_passing),
    )
    return [(record.name, *row) for row in rows]
