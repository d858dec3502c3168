"""Runs one module of CPython's test suite under regrtest, and writes a JUnit report.

regrtest's own report drops errors in `setUpClass`, the names of tests whose subtests fail, and
doctests. So this listens to the results themselves.
"""

import functools
import os
import re
import runpy
import sys
import traceback
import unittest
from pathlib import Path
from xml.etree import ElementTree

from test import support

try:
    from test.libregrtest.testresult import RegressionTestResult
except ImportError:  # Before 3.13.
    from test.support.testresult import RegressionTestResult

NO_TESTS_RAN = 4  # regrtest's exit status, in later versions.
report = ElementTree.Element("testsuite")


def record(name: str, outcome: str = "", message: str = "") -> None:
    def for_xml(text: str) -> str:
        return re.sub(r"[^\n -~]", "?", text)

    case = ElementTree.SubElement(report, "testcase", name=for_xml(name))
    if outcome:
        ElementTree.SubElement(case, outcome, message=for_xml(message))


def record_error(test: unittest.TestCase, error: tuple) -> None:
    record(test.id(), "failure", "".join(traceback.format_exception_only(*error[:2])))


def record_subtest(test: unittest.TestCase, _: unittest.TestCase, error: tuple) -> None:
    if error:
        record_error(test, error)


LISTENERS = {
    "addSuccess": lambda test: record(test.id()),
    "addError": record_error,
    "addFailure": record_error,
    "addSubTest": record_subtest,
    "addSkip": lambda test, reason: record(test.id(), "skipped", str(reason)),
    "addExpectedFailure": lambda test, error: record(test.id(), "skipped", "expected failure"),
    "addUnexpectedSuccess": lambda test: record(test.id(), "failure", "unexpected success"),
}


def listen_to_unittest() -> None:
    def listening(method, listener):
        @functools.wraps(method)
        def both(self, *arguments):
            listener(*arguments)
            return method(self, *arguments)

        return both

    for name, listener in LISTENERS.items():
        method = getattr(RegressionTestResult, name)
        setattr(RegressionTestResult, name, listening(method, listener))


def listen_to_doctest() -> None:
    """Before 3.12, some modules run their doctests apart from unittest."""
    run_doctest = getattr(support, "run_doctest", None)

    def listening(module, *arguments, **keywords):
        try:
            result = run_doctest(module, *arguments, **keywords)
        except support.TestFailed as error:
            record(f"{module.__name__}.doctests", "failure", str(error))
            raise
        record(f"{module.__name__}.doctests")
        return result

    if run_doctest:
        support.run_doctest = listening


def main() -> int:
    module, path, status = sys.argv[1], os.environ["REPORT"], 0
    left_out = Path(os.environ["LEFT_OUT"]).read_text().split()
    sys.argv[1:] = ["--verbose", *(f"--ignore={name}" for name in left_out), module]
    listen_to_unittest()
    listen_to_doctest()
    try:
        runpy.run_module("test", run_name="__main__")
    except SystemExit as ending:
        status = ending.code or 0
    if status in (0, NO_TESTS_RAN) and not len(report):
        status = 0
        record(module, "skipped", "regrtest skipped the whole module")
    ElementTree.ElementTree(report).write(path)
    return status


if __name__ == "__main__":
    sys.exit(main())
