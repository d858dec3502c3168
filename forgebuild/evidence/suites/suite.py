"""From suite files to the suites of one plan. Nothing here reaches a build key."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.request import Request
from forgebuild.plan.layers import Target, condition_holds, overlay
from forgebuild.plan.plan import Plan
from forgebuild.spec.document import Document
from forgebuild.spec.recipe import Condition, SourceTable
from forgebuild.spec.sources import source_from
from forgebuild.spec.stage import PlacedSource, Stage
from forgebuild.spec.suite import KnownFailure, SuiteFile, SuiteLayer
from forgebuild.system.errors import InputError
from forgebuild.system.units import seconds_in


class Shard(msgspec.Struct, frozen=True):
    """What one process runs: a test file, or one part of a split one."""

    file: str
    part: int = 1
    parts: int = 1
    is_listed: bool = True  # The suite names it, so it must run a test.

    def __str__(self) -> str:
        return self.file if self.parts == 1 else f"{self.file} (part {self.part} of {self.parts})"


class Suite(msgspec.Struct, frozen=True):
    """A stage's suite with every condition settled and every file read."""

    stage: Stage
    path: Path
    own_source: PlacedSource | None
    from_source: tuple[str, ...]
    wheels: PlacedSource | None
    files: dict[str, str]  # The text of each, by name.
    prepare: str
    run: str
    quick: tuple[str, ...]
    full: tuple[str, ...]
    discover: str
    split: dict[str, int]
    timeout: float
    failure_status: int
    job_memory_gb: float
    alone: bool
    known_failures: tuple[KnownFailure, ...]

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def uses_stage_source(self) -> bool:
        return bool(self.from_source) and not self.own_source

    @property
    def downloads(self) -> Stage:
        """What only the tests need, in the form that is fetched: a stage with those sources."""
        sources = tuple(filter(None, (self.own_source, self.wheels)))
        return replace(self.stage, name=f"tests of {self.name}", sources=sources, patches=())

    @property
    def left_out(self) -> list[str]:
        return [test for known in self.known_failures if known.crashes for test in known.tests]

    def quick_shards(self) -> list[Shard]:
        return [Shard(file, 1, self.split.get(file, 1)) for file in dict.fromkeys(self.quick)]

    def full_shards(self, discovered: Sequence[str]) -> list[Shard]:
        listed = (*self.quick, *self.full)
        return [
            Shard(file, part, self.split.get(file, 1), file in listed)
            for file in dict.fromkeys((*listed, *discovered))
            for part in range(1, self.split.get(file, 1) + 1)
        ]


def suites_of(plan: Plan, target: Target) -> list[Suite]:
    """Return the suites of the stages that reach the prefix, in build order."""
    files = plan.catalog.suites()
    found = (_suite(s, files[s.name], plan, target) for s in plan.delivered if s.name in files)
    return [suite for suite in found if suite]


def suite_downloads(request: Request) -> list[Stage]:
    """Return what only the stack's tests need, in the form that is fetched."""
    return [suite.downloads for suite in suites_of(request.plan, request.target)]


def choose_suites(plan: Plan, target: Target, names: Sequence[str]) -> list[Suite]:
    """Return the suites of the named stages, or all. To have none is an error, as it would pass."""
    suites = {suite.name: suite for suite in suites_of(plan, target)}
    for name in names:
        if plan.stage(name).name not in suites:
            others = f" These stages have one: {', '.join(suites)}." if suites else ""
            raise InputError(
                f"{name} has no test suite in {plan.name}",
                f"Write one in recipes/{name}/suite.toml.{others}",
            )
    if not suites:
        raise InputError(
            f"no stage of {plan.name} has a test suite",
            "Write one in recipes/STAGE/suite.toml. `forgebuild verify` runs the checks.",
        )
    return [suite for suite in suites.values() if suite.name in names or not names]


def _suite(stage: Stage, path: Path, plan: Plan, target: Target) -> Suite | None:
    def holds(condition: Condition) -> bool:
        return condition_holds(condition, stage.version, stage.options, stage.optimize, target)

    def applies(known: KnownFailure) -> bool:
        flushing = (each.name for each in plan.delivered if each.flushes)
        return (
            holds(known.condition)
            and known.from_host in (None, *plan.from_host)
            and known.flushed_by in (None, *flushing)
        )

    own = Document.read(path).decode(SuiteFile)
    if not holds(own.condition):
        return None
    written = [(own, path)]
    if own.extends:
        shared = plan.catalog.find("shared suite", own.extends, path)
        written.insert(0, (_shared(shared), shared))
    merged = SuiteLayer()
    files: dict[str, str] = {}
    for text, origin in written:
        folder = origin.parent if origin.name == "suite.toml" else origin.with_suffix("")
        for layer in (text, *(when for when in text.when if holds(when.condition))):
            merged = overlay(merged, layer)
            files |= plan.catalog.helper_files(layer.files, folder, origin)
        _require_recipes(text, origin, plan)
    _validate(merged, path)
    return Suite(
        stage=stage,
        path=path,
        own_source=_placed(merged.source, path),
        from_source=merged.from_source,
        wheels=_placed(SourceTable(wheels=merged.wheels) if merged.wheels else None, path),
        files=files,
        prepare=merged.prepare or "",
        run=merged.run or "",
        quick=merged.quick,
        full=merged.full,
        discover=merged.discover or "",
        split=merged.split,
        timeout=seconds_in(merged.timeout or "30m") or 0,
        failure_status=merged.failure_status or 1,
        job_memory_gb=merged.job_memory_gb or 0.5,
        alone=bool(merged.alone),
        known_failures=tuple(
            known for text, _ in written for known in text.known_failure if applies(known)
        ),
    )


def _shared(path: Path) -> SuiteFile:
    shared = Document.read(path).decode(SuiteFile)
    if shared.extends or shared.source or shared.condition != Condition():
        raise InputError(
            f"{path}: a shared suite cannot have 'extends', 'source' or 'if'",
            "Move that key to the stage's own suite.",
        )
    return shared


def _validate(layer: SuiteLayer, path: Path) -> None:
    if not layer.run:
        raise InputError(
            f"{path}: 'run' is missing", "Give a command that runs $FILE and writes $REPORT."
        )
    if not layer.quick:
        raise InputError(f"{path}: 'quick' is missing", "List the test files of the quick tier.")
    if layer.source and not layer.from_source:
        raise InputError(
            f"{path}: nothing is taken from the source", 'Add from_source = ["tests"], or ["."].'
        )


def _require_recipes(text: SuiteFile, path: Path, plan: Plan) -> None:
    """Refuse a misspelt recipe in a known failure, which would otherwise never apply."""
    for known in text.known_failure:
        for name in (known.flushed_by, known.from_host):
            if name and name not in (*plan.stages, *plan.from_host):
                plan.catalog.find("recipe", name, path)


def _placed(table: SourceTable | None, path: Path) -> PlacedSource | None:
    return PlacedSource(source_from(table, path)) if table else None
