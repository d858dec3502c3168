"""A test suite as it is written, in `recipes/STAGE/suite.toml`."""

from typing import Annotated

import msgspec

from forgebuild.spec.fields import Duration, Inside, Name, Sha256, Table, WheelName
from forgebuild.spec.recipe import Amount, Condition, Reason, SourceTable


class KnownFailure(Table, frozen=True, kw_only=True):
    """Tests that fail for one cause. Each is named in full: there are no patterns or counts."""

    tests: Annotated[tuple[Reason, ...], msgspec.Meta(min_length=1)]
    """The tests' names."""
    cause: Reason
    """Why they fail, for the report."""
    message: str = ""
    """A failure whose message lacks this text is a new one."""
    from_host: Name | None = None
    """They are known to fail only if the stack takes this recipe from the host."""
    flushed_by: Name | None = None
    """They are known to fail only if this stage's programs flush denormals."""
    crashes: bool = False
    """They would take their file down, so `run` is to leave out the names in `$LEFT_OUT`."""
    condition: Condition = msgspec.field(name="if", default_factory=Condition)
    """They are known to fail only if this holds. `optimize` is the stage's own level."""


class SuiteLayer(Table, frozen=True, kw_only=True):
    """What a suite says at its top level, and what a condition adds to that."""

    source: SourceTable | None = None
    """A source to take `from_source` from, in place of the stage's."""
    from_source: tuple[Inside, ...] = ()
    """Paths to take from the patched source. Commands start in a folder with only these."""
    wheels: dict[WheelName, Sha256] = {}
    """Packages for the tests alone. Each goes onto `PYTHONPATH`, unless the prefix has it."""
    files: tuple[Inside, ...] = ()
    """Helper files from the suite's folder. They are put in `$SUITE`, on `PYTHONPATH`."""
    prepare: str | None = None
    """A shell script to run once, before the tests. It may change the copy, `$PREFIX`."""
    run: str | None = None
    """A shell script that runs the test file `$FILE`, and writes JUnit XML to `$REPORT`."""
    quick: tuple[Reason, ...] = ()
    """The test files of the quick tier. List the longest first."""
    full: tuple[Reason, ...] = ()
    """The test files that `--full` adds."""
    discover: str | None = None
    """A shell script that prints more files for `--full`, one on each line."""
    split: dict[str, Annotated[int, msgspec.Meta(ge=1, le=1000)]] = {}
    """Long files, each with a number of parts. The quick tier runs `$PART` 1 of `$PARTS`."""
    timeout: Duration | None = None
    """How long one file or part may take. The default is `30m`."""
    failure_status: Annotated[int, msgspec.Meta(ge=1, le=125)] | None = None
    """The exit status of `run` when tests fail. The default is 1."""
    job_memory_gb: Amount | None = None
    """The memory that one file needs. The default is 0.5."""
    alone: bool | None = None
    """If true, nothing else runs while one of its files does. Use it for MPI."""


class SuiteWhen(SuiteLayer, frozen=True, kw_only=True):
    """Keys that are added to a suite under a condition."""

    condition: Condition = msgspec.field(name="if")
    """When they apply."""


class SuiteFile(SuiteLayer, frozen=True, kw_only=True):
    """How to run a package's own tests."""

    format: int = 1
    """The version of this kind of file."""
    extends: Name | None = None
    """A shared suite to start from. `pytest` brings pytest, Hypothesis and a `run`."""
    condition: Condition = msgspec.field(name="if", default_factory=Condition)
    """The suite applies only if this holds."""
    when: tuple[SuiteWhen, ...] = ()
    """More keys, each table under its own condition."""
    known_failure: tuple[KnownFailure, ...] = ()
    """Failures that are accepted."""
