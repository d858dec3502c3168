"""`fetch` and `push`: moving a whole stack's sources in, and its finished stages out."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.request import Request
from forgebuild.engine.status import stage_statuses
from forgebuild.engine.toolchain import fetch_ccache, fetch_toolchain
from forgebuild.pip.locking import add_lock_to, lock_list
from forgebuild.prefix.project import is_closed
from forgebuild.sources.access import Access
from forgebuild.sources.mirror import Mirror
from forgebuild.spec.stage import Repository, Stage
from forgebuild.store.remote.cache import open_remote
from forgebuild.store.remote.push import push_stages
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop

if TYPE_CHECKING:
    from forgebuild.store.remote.signing import SigningKey


def lock_stack(request: Request, emit: Emit, stop: Stop, *, update: bool) -> None:
    """Lock the stack's pip list and its git refs. An archive has its checksum in its recipe."""
    fetcher = request.fetcher(stop)
    with request.home.in_use(stop):
        plan = lock_list(request.plan, fetcher, emit, stop, update=update)
        for placed in (placed for stage in plan.stages.values() for placed in stage.sources):
            if isinstance(placed.source, Repository) and (
                update or not fetcher.known_pin(placed.source)
            ):
                fetcher.fetch(placed.source, lambda done, total: stop.check(), update=update)
        emit(Notice(plan.name, "it is locked"))


def fetch_stack(
    request: Request,
    further_downloads: Callable[[Request], list[Stage]],
    emit: Emit,
    stop: Stop,
    *,
    mirror: Path | None,
    update: bool,
) -> None:
    """Lock the stack and download its sources, with those that its test suites add."""
    target = Mirror.create(mirror) if mirror else None
    fetcher = request.fetcher(stop, mirror=target)
    with request.home.in_use(stop):
        request = request.with_plan(lock_list(request.plan, fetcher, emit, stop, update=update))
        stages = [*request.plan.stages.values(), *further_downloads(request)]
        fetch_sources(stages, fetcher, emit, stop, update=update)
        fetch_toolchain(request, fetcher, emit, stop, target)
        fetch_ccache(request, fetcher, emit, stop, target)
        if target:
            for stage in stages:
                for placed in stage.sources:
                    fetcher.add_to(target, placed.source, update=update)
            add_lock_to(target, request.plan, update=update)
        emit(Notice(request.plan.name, f"its sources are in {(target or request.home).root}"))


def push_stack(
    request: Request,
    remote: str,
    key: "SigningKey | None",
    on_pushed: Callable[[str], None],
    stop: Stop,
) -> list[str]:
    """Push the stack's finished stages, and return the names of the others."""
    target = open_remote(remote, Access.of(request.plan.profile), request.home)
    state = request.known_state() or request.state()
    with request.home.in_use(stop):
        done = [name for name, status in stage_statuses(state).items() if status.state == "done"]
        if not done:
            raise ForgeError(
                f"{request.plan.name} has no finished stage with these settings",
                "Build it first, or give the options that the build had.",
            )
        for recipe in (request.plan.stages[name].recipe_file for name in done):
            if recipe.is_file() and is_closed(recipe):
                raise InputError(
                    f"{recipe} is closed to others, and a pushed stage tells how it was built",
                    "If it holds no secret, `chmod a+r` it.",
                )
        builds = [state.built[name] for name in done]
        for line in push_stages(target, state.store, builds, key, stop):
            on_pushed(line)
    return [name for name in request.plan.stages if name not in done]
