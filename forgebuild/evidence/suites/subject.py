"""Making sure that the prefix under test is the one that the stack and its options describe.

Otherwise the tests would come from another source, or known failures be picked for another build.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from forgebuild.engine.request import Request
from forgebuild.evidence.suites.suite import Suite
from forgebuild.prefix.manifest import Manifest, whole_manifest
from forgebuild.sources.fetcher import Fetcher
from forgebuild.system.errors import ForgeError, InputError

_REMEDY = "Give the options that it was built with, or build it again."


def require_built(prefix: Path, request: Request, suites: Sequence[Suite]) -> None:
    if not prefix.exists():
        raise InputError(
            f"{prefix} does not exist", "Build the stack first, or give its folder with --prefix."
        )
    for what, built, asked in _comparisons(whole_manifest(prefix), request, suites):
        if built != asked:
            raise InputError(f"in {prefix}, {what} is {built}, and not {asked}", _REMEDY)


def _comparisons(
    manifest: Manifest, request: Request, suites: Sequence[Suite]
) -> Iterator[tuple[str, object, object]]:
    yield "the profile", manifest.profile, request.plan.profile.name
    yield "the BLAS", manifest.blas, request.plan.profile.blas
    if not isinstance(request.compiler, ForgeError):
        yield "the compiler", manifest.compiler, request.compiler.banners[0]
    records = {record.name: record for record in manifest.stages}
    for stage in (suite.stage for suite in suites):
        record = records.get(stage.name)
        yield f"the version of {stage.name}", record.version if record else "none", stage.version
        if record:
            yield f"the level of {stage.name}", record.optimize, stage.optimize
            for name in sorted(record.options.keys() & stage.options.keys()):
                yield f"{stage.name}'s option {name}", record.options[name], stage.options[name]
    yield "what comes from the host", sorted(manifest.from_host), sorted(request.plan.from_host)
    for stage in request.plan.delivered:
        if record := records.get(stage.name):
            yield f"flushing of denormals in {stage.name}", record.flushes_denormals, stage.flushes


def require_same_source(suites: Sequence[Suite], manifest: Manifest, fetcher: Fetcher) -> None:
    records = {record.name: record for record in manifest.stages}
    for stage in (suite.stage for suite in suites if suite.uses_stage_source):
        record = records[stage.name]
        pins = [fetcher.known_pin(placed.source) for placed in stage.sources]
        if pins != [source.pin for source in record.sources]:
            raise InputError(f"the source of {stage.name} changed since it was built", _REMEDY)
        if [p.sha256 for p in stage.patches] != [p.sha256 for p in record.patches]:
            raise InputError(f"the patches of {stage.name} changed since it was built", _REMEDY)
