"""A suite's results: reading JUnit XML, keeping them, and judging them against known failures."""

import re
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from forgebuild.evidence.suites.suite import Shard, Suite
from forgebuild.prefix.manifest import FailedTest, SuiteRecord
from forgebuild.spec.suite import KnownFailure
from forgebuild.system.files import data_digest, read_or_none, remove, write_record

_LONGEST_MESSAGE = 2000


class Cases(msgspec.Struct, frozen=True):
    """What one process found. A fault of the whole process is a failure with the file's name."""

    passed: tuple[str, ...] = ()
    skipped: int = 0
    failed: dict[str, list[str]] = {}  # By the test's name. Each subtest or rank may add a message.


class ShardResult(Cases, frozen=True, kw_only=True):
    key: str  # Of all that could change the result.
    host: str  # A later run may keep this result, and be on another host.
    seconds: float
    log: str


class SavedResults(msgspec.Struct, frozen=True):
    """One suite's results and logs for one prefix, kept so that a stopped run continues."""

    folder: Path

    def begin(self, suite: Suite, *, keep_passed: bool) -> None:
        """Forget a run that came to its end, and keep one that was stopped."""
        if self._concluded.exists():
            for path in self.folder.glob("*.json"):
                result = read_or_none(path, ShardResult)
                if not (keep_passed and result and not new_failures(suite, result)):
                    remove(path.with_suffix(".log"))
                    remove(path)
            self._concluded.unlink()
        self.folder.mkdir(parents=True, exist_ok=True)

    def conclude(self) -> None:
        self._concluded.touch()

    def find(self, shard: Shard, key: str) -> ShardResult | None:
        result = read_or_none(self._path(shard, "json"), ShardResult)
        return result if result and result.key == key else None

    def save(self, shard: Shard, result: ShardResult) -> None:
        write_record(self._path(shard, "json"), result)

    def log(self, shard: Shard) -> Path:
        return self._path(shard, "log")

    @property
    def _concluded(self) -> Path:
        return self.folder / "concluded"

    def _path(self, shard: Shard, suffix: str) -> Path:
        readable = re.sub(r"\W+", "-", str(shard), flags=re.ASCII).strip("-")[-80:]
        return self.folder / f"{readable}-{data_digest([str(shard), shard.is_listed])[:8]}.{suffix}"


def read_report(report: Path) -> Cases:
    """Read a JUnit XML file, or a folder of them. A test that ever failed has failed."""
    passed, skipped = {}, set()
    failed: dict[str, list[str]] = {}
    for path in sorted(report.rglob("*.xml")) if report.is_dir() else [report]:
        for case in ElementTree.parse(path).iter("testcase"):
            name = ".".join(filter(None, (case.get("classname"), case.get("name")))) or "unnamed"
            if faults := [*case.iterfind("failure"), *case.iterfind("error")]:
                failed.setdefault(name, []).extend(map(_message, faults))
            elif case.find("skipped") is not None:
                skipped.add(name)
            else:
                passed[name] = True
    only_skipped = skipped - passed.keys() - failed.keys()
    return Cases(tuple(name for name in passed if name not in failed), len(only_skipped), failed)


def _message(fault: ElementTree.Element) -> str:
    """Join the title and the last line, since some runners give the cause only at the end."""
    title = (fault.get("message") or "").strip()
    last_line = (fault.text or "").strip().rpartition("\n")[2].strip()
    lines = [title] if last_line in title else [title, last_line]
    return "\n".join(line[:_LONGEST_MESSAGE] for line in lines if line)


def cases_of(suite: Suite, shard: Shard, report: Path, status: int | None) -> Cases:
    """Return what a shard found. Its exit status is None if it was ended as hung."""
    try:
        cases = read_report(report)
        fault = _fault(suite, shard, cases, status)
    except FileNotFoundError:
        cases, fault = Cases(), f"{_ending(status)}, and wrote no report"
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        cases, fault = Cases(), f"{_ending(status)}, and its report is not valid XML: {error}"
    if fault:
        return Cases(cases.passed, cases.skipped, cases.failed | {str(shard): [fault]})
    return cases


def _fault(suite: Suite, shard: Shard, cases: Cases, status: int | None) -> str | None:
    if status != 0 and not (status == suite.failure_status and cases.failed):
        return f"{_ending(status)}, which its report does not explain"
    if shard.is_listed and not (cases.passed or cases.failed):
        return "it skipped every test" if cases.skipped else "it ran no test"
    return None


def _ending(status: int | None) -> str:
    if status is None:
        return "it was ended after its timeout"
    number = -status if status < 0 else status - 128  # A shell adds 128.
    if 0 < number < signal.SIGRTMIN:
        return f"it was killed by signal {number} ({signal.strsignal(number)})"
    return f"it exited with status {status}"


def known_cause(test: str, message: str, known_failures: Iterable[KnownFailure]) -> str | None:
    """Return why the failure is known. A test that should have been left out has no excuse."""
    for known in known_failures:
        if test in known.tests and known.message in message and not known.crashes:
            return known.cause
    return None


def new_failures(suite: Suite, result: ShardResult) -> list[FailedTest]:
    """List each test with a failure that is not known, and its first such message."""
    found = []
    for test, messages in result.failed.items():
        if new := [text for text in messages if not known_cause(test, text, suite.known_failures)]:
            found.append(FailedTest(test, new[0], result.log))
    return found


def judge(suite: Suite, results: Sequence[ShardResult], blank: SuiteRecord) -> SuiteRecord:
    """Fill in the record. A known failure that passed is reported, but fails nothing."""
    passed = [test for result in results for test in result.passed]
    failures = [failure for result in results for failure in new_failures(suite, result)]
    failing = {failure.test for failure in failures}
    known = {
        test: cause
        for result in results
        for test, messages in result.failed.items()
        if test not in failing and (cause := known_cause(test, messages[0], suite.known_failures))
    }
    if not (passed or failures):
        failures.append(FailedTest(suite.name, "no test of the suite passed", ""))
    expected = {test: each for each in suite.known_failures for test in each.tests}
    now_passing = sorted(expected.keys() & set(passed) - known.keys())
    ran = {*now_passing, *failing}
    left_out = {test: expected[test].cause for test in suite.left_out if test not in ran}
    return msgspec.structs.replace(
        blank,
        host=", ".join(sorted({result.host for result in results})),
        passed=len(passed),
        failed=len(failures),
        known=len(known),
        skipped=sum(result.skipped for result in results),
        seconds=round(sum(result.seconds for result in results), 1),
        failures=tuple(failures),
        known_failures=known,
        left_out=left_out,
        now_passing=tuple(now_passing),
    )
