"""Reading JUnit XML, and judging a suite's results against its known failures."""

import signal
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from forgebuild.evidence.suites.suite import Batch, Suite
from forgebuild.prefix.manifest import FailedTest, SuiteRecord
from forgebuild.spec.suite import KnownFailure

_LONGEST_MESSAGE = 2000


class BatchResult(msgspec.Struct, frozen=True):
    """What one process found. A fault of the whole process is a failure with the file's name."""

    key: str  # Of all that could change the result.
    host: str  # A later run may keep this result, and be on another host.
    seconds: float
    log: str
    passed: tuple[str, ...] = ()
    skipped: int = 0
    failed: dict[str, list[str]] = {}  # By the test's name. Each subtest or rank may add a message.


class Cases(msgspec.Struct, frozen=True):
    passed: tuple[str, ...] = ()
    skipped: int = 0
    failed: dict[str, list[str]] = {}


def read_report(report: Path) -> Cases:
    """The cases in a JUnit XML file, or in a folder of them. A test that ever failed has failed."""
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
    """Some runners give a bare title such as "collection failure", and the cause at the end."""
    title = (fault.get("message") or "").strip()
    last_line = (fault.text or "").strip().rpartition("\n")[2].strip()
    lines = [title] if last_line in title else [title, last_line]
    return "\n".join(line[:_LONGEST_MESSAGE] for line in lines if line)


def cases_of(suite: Suite, batch: Batch, report: Path, status: int | None) -> Cases:
    """What a batch found, given its exit status, which is None if it was ended as hung."""
    try:
        cases = read_report(report)
        fault = _fault(suite, batch, cases, status)
    except FileNotFoundError:
        cases, fault = Cases(), f"{_ending(status)}, and wrote no report"
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        cases, fault = Cases(), f"{_ending(status)}, and its report is not valid XML: {error}"
    failed = cases.failed | ({str(batch): [fault]} if fault else {})
    return Cases(cases.passed, cases.skipped, failed)


def _fault(suite: Suite, batch: Batch, cases: Cases, status: int | None) -> str | None:
    if status != 0 and not (status == suite.failure_status and cases.failed):
        return f"{_ending(status)}, which its report does not explain"
    if batch.is_listed and not (cases.passed or cases.failed):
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
    """A test that should have been left out has no excuse if it ran."""
    matching = (
        k for k in known_failures if test in k.tests and k.message in message and not k.crashes
    )
    return next((known.cause for known in matching), None)


def new_failures(suite: Suite, result: BatchResult) -> list[FailedTest]:
    """Each test with a failure that is not known, and the first such message."""
    found = []
    for test, messages in result.failed.items():
        if new := [text for text in messages if not known_cause(test, text, suite.known_failures)]:
            found.append(FailedTest(test, new[0], result.log))
    return found


def judge(suite: Suite, results: Sequence[BatchResult], blank: SuiteRecord) -> SuiteRecord:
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
