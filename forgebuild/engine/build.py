"""`build` from start to end: find what is left to do, do it, and assemble the prefix."""

import shlex
import time

import msgspec
from msgspec.structs import replace

from forgebuild.engine.last_options import remember_options
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.request import Request
from forgebuild.engine.status import stage_statuses
from forgebuild.engine.toolchain import with_toolchain
from forgebuild.engine.workers import Workers
from forgebuild.host.cache import remember_host
from forgebuild.host.site import require_agreement
from forgebuild.plan.develop import developing
from forgebuild.prefix.assemble import assemble
from forgebuild.prefix.project import CarriedProject, carried_project, with_pins
from forgebuild.sources.fetcher import Fetcher
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop
from forgebuild.system.units import duration


def build(
    request: Request, options: BuildOptions, emit: Emit, stop: Stop, workers: Workers | None = None
) -> None:
    name, home, started = request.plan.name, request.home, time.monotonic()
    folder = options.folder(request.plan)
    fetcher = request.fetcher(stop, offline=options.offline, mirror=options.open_mirror())
    # The stages of a pip list have no names until it is locked, so those are checked later.
    until = None if (options.until or "").startswith("pip-") else options.until
    (replace(options, until=until, rebuild=()) if request.plan.pip else options).stages(request)
    emit(Notice("prefix", "not assembled, because of --until" if options.until else str(folder)))
    emit(Notice("state", str(home.root)))
    request = with_toolchain(request, fetcher, emit, stop)
    if isinstance(request.compiler, ForgeError):  # Before the state folder is made.
        raise request.compiler
    run = _Build(options, fetcher, emit, stop, workers)
    with home.in_use(stop):
        ledger = (
            run.with_pip_list(request) if request.plan.pip and not until else run.stages(request)
        )
        if options.until:
            emit(Notice(name, f"built as far as {options.until}"))
            return
        assert run.project
        project = with_pins(run.project, ledger.plan, request.selection.lock)
        assemble(ledger.plan, ledger.host, ledger.built, ledger.store, project, folder, emit, stop)
        ledger.record_use(folder, is_assembled=True)
    outcome = (
        f"finished in {duration(time.monotonic() - started)}" if run.did_work else "up to date"
    )
    emit(Notice(name, f"{outcome}. To use it: source {shlex.quote(str(folder / 'activate'))}"))


def _require_one_site(ledger: Ledger) -> None:
    """Each stage is checked with its own externals, and then runs with those of all the others."""
    used = (pair for stage in ledger.plan.delivered for pair in stage.externals.items())
    sites = (ledger.host.externals[name] for name, external in used if external.at_run_time)
    require_agreement(sites, "the prefix")


class _Build(msgspec.Struct):
    options: BuildOptions
    fetcher: Fetcher
    emit: Emit
    stop: Stop
    workers: Workers | None
    did_work: bool = False
    project: CarriedProject | None = None

    def stages(self, request: Request) -> Ledger:
        """Builds those of the plan that are not done yet."""
        options, emit, home = self.options, self.emit, request.home
        if options.develop and request.plan.pip:
            from forgebuild.pip.planning import developing_packages

            request = replace(request, plan=developing_packages(request.plan, options.develop))
        elif options.develop:
            request = replace(request, plan=developing(request.plan, options.develop))
        plan, folder = request.plan, options.folder(request.plan)
        stages = options.stages(request)
        self.project = carried_project(request.selection, plan)
        ledger = request.ledger(self.fetcher, options.open_local_disk())
        if not options.until:
            _require_one_site(ledger)
        remember_host(home, plan, ledger.host)
        if request.arguments and not self.workers:  # For a batch job, `submit` has done it.
            remember_options(request.arguments)
        statuses = stage_statuses(ledger, options.rebuild)
        todo = [stage for stage in stages if statuses[stage.name].state != "done"]
        self.did_work |= bool(todo)
        ledger.record_use(folder)  # Now too, since a kill would skip the one below.
        try:
            if todo:  # These are imported only now, which keeps a build with no work quick.
                from forgebuild.engine.scheduler import build_stages
                from forgebuild.stage.own_ccache import provide_ccache

                if not options.no_cache:
                    provide_ccache(plan, home, options.open_mirror(), emit, offline=options.offline)
                build_stages(ledger, todo, options, emit, self.stop, self.workers)
        finally:
            ledger.record_use(folder)
        return ledger

    def with_pip_list(self, request: Request) -> Ledger:
        """Locks the list, builds, and does both again if a package turns out to need more."""
        from forgebuild.pip.locking import lock_before_build, relock_after_build

        options, emit, stop = self.options, self.emit, self.stop
        plan, rebuild = lock_before_build(request.plan, self.fetcher, emit, stop), options.rebuild
        while True:
            until = None if plan.awaits(options.until or "") else options.until
            now = tuple(name for name in rebuild if not plan.awaits(name))
            self.options = replace(options, until=until, rebuild=now)
            ledger = self.stages(request.with_plan(plan))
            if until:
                return ledger
            outputs = ledger.outputs(plan.wanted)
            revised = relock_after_build(
                ledger.plan, ledger.store, outputs, self.fetcher, emit, stop
            )
            if not revised:
                return ledger
            plan, rebuild = revised, tuple(name for name in rebuild if name not in now)
