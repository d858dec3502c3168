"""`forgebuild test` from start to finish: copy the prefix, run each shard, keep the results."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.request import Request
from forgebuild.evidence.suites.results import SavedResults, ShardResult, judge, new_failures
from forgebuild.evidence.suites.subject import require_built, require_same_source
from forgebuild.evidence.suites.suite import Shard, Suite, choose_suites
from forgebuild.evidence.suites.workspace import Workspace
from forgebuild.evidence.verify import host_findings, is_emulated
from forgebuild.host.resources import usable_cores, usable_memory
from forgebuild.prefix.inventory import Inventory, take_inventory
from forgebuild.prefix.manifest import HISTORY, SuiteRecord, read_history, read_manifest
from forgebuild.prefix.update import updating
from forgebuild.sources.fetcher import Fetcher
from forgebuild.system.errors import ForgeError, InputError, Stopped
from forgebuild.system.events import Emit, Notice, Progress, StageIdle, StepStarted
from forgebuild.system.files import data_digest, scratch_folder, write_record
from forgebuild.system.lease import lease
from forgebuild.system.process import end_marked
from forgebuild.system.stop import CONTINUE, Stop
from forgebuild.system.units import duration

_EMULATION_SLOWDOWN = 20


class TestOptions(msgspec.Struct, frozen=True):
    common: BuildOptions  # Those that `build` has too: the prefix, the jobs, the mirror.
    stages: tuple[str, ...] = ()
    full: bool = False
    only_failed: bool = False
    timeout: float | None = None

    @property
    def tier(self) -> str:
        return "full" if self.full else "quick"


class _ShardRun(msgspec.Struct, frozen=True):
    workspace: Workspace
    saved: SavedResults
    shard: Shard
    key: str


def run_suites(request: Request, options: TestOptions, emit: Emit, stop: Stop) -> list[SuiteRecord]:
    """Run the suites, or continue a stopped run, and record the results in the prefix."""
    home, common = request.home, options.common
    suites = choose_suites(request.plan, request.target, options.stages)
    prefix = common.folder(request.plan)
    require_built(prefix, request, suites)
    fetcher = request.fetcher(stop, offline=common.offline, mirror=common.open_mirror())
    folder, disk = home.tests / data_digest(str(prefix))[:16], common.open_local_disk()
    saved_by_suite = {suite.name: SavedResults(folder / "suites" / suite.name) for suite in suites}
    with (
        home.in_use(stop),
        lease(folder / "lease", stop, lambda owner: emit(Notice("test", f"waiting for {owner}"))),
        take_inventory(prefix, emit) as inventory,
    ):
        _require_runnable(inventory)
        fetch_for_tests(suites, fetcher, emit, stop)
        require_same_source(suites, inventory.manifest, fetcher)
        _end_strays(folder)
        with scratch_folder(disk / f"tests-{folder.name}" if disk else folder / "work") as scratch:
            copy = scratch / "moved/copy"
            with updating(copy, "moved copy", emit, stop) as update:
                update.apply(inventory.delivery())
            jobs = []
            for suite in suites:
                saved = saved_by_suite[suite.name]
                saved.begin(suite, keep_passed=options.only_failed)
                timeout = options.timeout or _usual_timeout(suite, inventory)
                place = scratch / "suites" / suite.name
                workspace = Workspace(
                    suite, inventory.manifest, copy, place, options.tier, timeout, stop
                )
                jobs += _prepare(workspace, saved, inventory, fetcher, emit)
            results = _run_jobs(jobs, common.jobs or _default_jobs(suites), emit, stop)
        blank = _blank_record(inventory, options.tier)
        records = [judge(s, results[s.name], replace(blank, name=s.name)) for s in suites]
        _keep_with_prefix(prefix, records, emit, stop)
        for saved in saved_by_suite.values():
            saved.conclude()
    return records


def fetch_for_tests(suites: Sequence[Suite], fetcher: Fetcher, emit: Emit, stop: Stop) -> None:
    """Fetch what the tests need. That includes the source of a stage that came from a remote."""
    stages = [suite.stage for suite in suites if suite.uses_stage_source]
    fetch_sources([*stages, *(suite.downloads for suite in suites)], fetcher, emit, stop)


def _end_strays(folder: Path) -> None:
    """End what a killed run left running. Each process is marked with its log's path."""
    for log in folder.glob("suites/*/*.log"):
        if not log.with_suffix(".json").exists():
            end_marked(str(log))


def _require_runnable(inventory: Inventory) -> None:
    findings = host_findings(inventory.root, inventory.manifest)
    if faults := [finding.text for finding in findings if finding.verdict == "fault"]:
        raise ForgeError(
            f"the programs of {inventory.root} cannot run here: {'; '.join(faults)}",
            "Test it on a compute node, with `forgebuild submit STACK --test quick`.",
        )


def _usual_timeout(suite: Suite, inventory: Inventory) -> float:
    return suite.timeout * (_EMULATION_SLOWDOWN if is_emulated(inventory.manifest) else 1)


def _default_jobs(suites: Sequence[Suite]) -> int:
    each = max(suite.job_memory_gb for suite in suites) * 2**30
    return max(1, min(usable_cores(), int(usable_memory() / each)))


def _prepare(
    workspace: Workspace,
    saved: SavedResults,
    inventory: Inventory,
    fetcher: Fetcher,
    emit: Emit,
) -> list[_ShardRun]:
    suite = workspace.suite
    emit(StepStarted(suite.name, "unpack its tests"))
    try:
        workspace.lay_out(fetcher)
        workspace.prepare(saved.folder / "prepare.log")
        if workspace.tier == "full":
            shards = suite.full_shards(workspace.discover(saved.folder / "discover.log"))
        else:
            shards = suite.quick_shards()
    finally:
        emit(StageIdle(suite.name))
    # Known failures stay out: they are applied to the results afterwards.
    files = {name: entry for name, entry in inventory.files.items() if not name.endswith(".pyc")}
    pins = [fetcher.known_pin(placed.source) for placed in suite.downloads.sources]
    commands = (suite.prepare, suite.run, suite.failure_status, suite.files, suite.left_out)
    key = data_digest(
        [files, workspace.record.key, pins, suite.from_source, commands, workspace.tier]
    )
    return [_ShardRun(workspace, saved, shard, key) for shard in shards]


def _run_jobs(
    jobs: list[_ShardRun], width: int, emit: Emit, stop: Stop
) -> dict[str, list[ShardResult]]:
    """Run what has no result yet, and return each suite's results in the order of its shards."""
    todo = [job for job in jobs if not job.saved.find(job.shard, job.key)]
    kept = len(jobs) - len(todo)
    earlier = f"; {kept} kept from an earlier run" if kept else ""
    emit(StepStarted("test", f"{len(todo)} of {len(jobs)} files to run, -j {width}{earlier}"))
    done = kept
    together = [job for job in todo if not job.workspace.suite.alone]
    alone = [job for job in todo if job.workspace.suite.alone]
    try:
        for group, size in ((together, width), (alone, 1)):
            with _threads(size, stop) as threads:
                for future in as_completed([threads.submit(_run_job, job, emit) for job in group]):
                    future.result()
                    done += 1
                    emit(Progress("test", done, len(jobs), "files"))
    except Stopped:
        if done == kept:
            emit(Notice("test", "warning: no file finished. The next run needs more time."))
        raise
    finally:
        emit(StageIdle("test"))
    results: dict[str, list[ShardResult]] = {}
    for job in jobs:
        result = job.saved.find(job.shard, job.key)
        assert result, "every shard has run"
        results.setdefault(job.workspace.suite.name, []).append(result)
    return results


@contextmanager
def _threads(size: int, stop: Stop) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool in which an error in one thread, such as a full disk, stops the others."""
    with ThreadPoolExecutor(size) as threads:
        try:
            yield threads
        except BaseException:
            stop.request(Stopped("another test file could not be run", CONTINUE))
            threads.shutdown(cancel_futures=True)
            raise


def _run_job(job: _ShardRun, emit: Emit) -> None:
    suite, label = job.workspace.suite, f"{job.workspace.suite.name} {job.shard}"
    job.workspace.stop.check()
    emit(StepStarted(label, "running"))
    try:
        result = job.workspace.run(job.shard, job.key, job.saved.log(job.shard))
    finally:
        emit(StageIdle(label))
    job.saved.save(job.shard, result)
    new = len(new_failures(suite, result))
    counts = {"FAILED": new, "known": len(result.failed) - new, "skipped": result.skipped}
    parts = [f"{len(result.passed)} passed", *(f"{n} {word}" for word, n in counts.items() if n)]
    emit(Notice(label, f"{', '.join(parts)} in {duration(result.seconds)}"))


def _blank_record(inventory: Inventory, tier: str) -> SuiteRecord:
    changes, listed = inventory.changes, inventory.manifest.files
    altered = [*changes.removed, *(name for name in changes.files if name in listed)]
    return SuiteRecord(
        name="",
        tier=tier,
        build=inventory.manifest.digest,
        host="",
        finished=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        emulated=is_emulated(inventory.manifest),
        altered=any(not name.endswith(".pyc") for name in altered),
    )


def _keep_with_prefix(prefix: Path, records: list[SuiteRecord], emit: Emit, stop: Stop) -> None:
    """Record the results in the prefix. The quick and the full tier each keep their latest."""
    try:
        with updating(prefix, "prefix", emit, stop):
            history, manifest = read_history(prefix), read_manifest(prefix)
            current = history.tests_of(manifest) if manifest else []
            latest = {(record.name, record.tier): record for record in current}
            for record in records:
                # A log's path means nothing in a copy, and would name the builder's home.
                failures = tuple(replace(each, log="") for each in record.failures)
                latest[record.name, record.tier] = replace(record, failures=failures)
            write_record(prefix / HISTORY, replace(history, tests=tuple(latest.values())), indent=1)
    except (InputError, OSError) as error:
        emit(Notice("prefix", f"warning: the results are not kept with it: {error}"))
