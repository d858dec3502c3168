"""Turning the state of a build into the frozen input of one stage."""

from forgebuild.engine.state import BuildState
from forgebuild.spec.stage import Stage
from forgebuild.stage.compile_cache import CompileCache
from forgebuild.stage.input import Services, StageInput
from forgebuild.stage.pool.jobs import JobPool
from forgebuild.system.events import Emit
from forgebuild.system.stop import Stop


def services_for(
    state: BuildState, pool: JobPool, emit: Emit, stop: Stop, cache: CompileCache | None
) -> Services:
    return Services(
        profile=state.plan.profile,
        catalog=state.plan.catalog,
        host=state.host,
        home=state.home,
        store=state.store,
        fetcher=state.fetcher,
        local_disk=state.local_disk,
        pool=pool,
        emit=emit,
        stop=stop,
        cache=cache,
    )


def stage_input(
    state: BuildState, stage: Stage, services: Services, *, rebuild: bool = False
) -> StageInput:
    """Return the input of a stage whose dependencies are built."""
    at_run_time = (each.name for each in state.plan.closure([stage.name]))
    return StageInput(
        task=state.tasks[stage.name],
        dependencies=state.builds(stage.needs),
        run_time_dependencies={
            name: state.built[name] for name in at_run_time if name != stage.name
        },
        runtime=state.runtime(stage),
        earlier=state.history.earlier_build(stage.name),
        services=services,
        rebuild=rebuild,
    )
