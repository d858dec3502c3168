"""A test suite as it is written, in `recipes/suites/STAGE.toml`."""

from typing import Annotated

import msgspec

from forgebuild.spec.fields import Duration, Inside, Name, Sha256, Table, WheelName
from forgebuild.spec.recipe import Amount, Condition, Reason, SourceTable


class KnownFailure(Table, frozen=True, kw_only=True):
    """Tests that fail for one cause. Each is named in full: there are no patterns or counts."""

    tests: Annotated[tuple[Reason, ...], msgspec.Meta(min_length=1)]
    cause: Reason
    message: str = ""  # A failure whose message lacks this text is a new one.
    from_host: Name | None = None  # They fail only if the stack takes this from the host.
    flushed_by: Name | None = None  # They fail only if this stage's programs flush denormals.
    crashes: bool = False  # They would take their file down with them, so they are left out.
    condition: Condition = msgspec.field(name="if", default_factory=Condition)


class SuiteLayer(Table, frozen=True, kw_only=True):
    """What a suite says at its top level, and what a condition adds to that."""

    source: SourceTable | None = None  # In place of the stage's, if that has no tests.
    from_source: tuple[Inside, ...] = ()
    wheels: dict[WheelName, Sha256] = {}
    files: tuple[Inside, ...] = ()
    prepare: str | None = None
    run: str | None = None
    quick: tuple[Reason, ...] = ()
    full: tuple[Reason, ...] = ()
    discover: str | None = None
    split: dict[str, Annotated[int, msgspec.Meta(ge=1, le=1000)]] = {}
    timeout: Duration | None = None
    failure_status: Annotated[int, msgspec.Meta(ge=1, le=125)] | None = None
    job_memory_gb: Amount | None = None
    alone: bool | None = None


class SuiteWhen(SuiteLayer, frozen=True, kw_only=True):
    condition: Condition = msgspec.field(name="if")


class SuiteFile(SuiteLayer, frozen=True, kw_only=True):
    format: int = 1
    extends: Name | None = None  # A file in `suites/shared/`.
    condition: Condition = msgspec.field(name="if", default_factory=Condition)
    when: tuple[SuiteWhen, ...] = ()
    known_failure: tuple[KnownFailure, ...] = ()
