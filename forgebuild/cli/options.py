"""The arguments and options that several commands share, and what the shell offers for them."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, get_args

import click

from forgebuild.cli.output import say
from forgebuild.spec.fields import LEVELS, Level, SchedulerName
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import seconds_in

if TYPE_CHECKING:
    from pathlib import Path

    from forgebuild.engine.request import Request
    from forgebuild.spec.profile import Batch, Profile

Function = Callable[..., None]
Decorator = Callable[[Function], Function]

DURATION = "90s|45m|3h|HH:MM:SS"


def several(*decorators: Decorator) -> Decorator:
    """Join options into one decorator, which adds them in this order."""

    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def parse_duration(text: str) -> float:
    seconds = seconds_in(text)
    if seconds is None:
        raise click.BadParameter(f"{text!r} is not a duration such as 90s, 45m, 3h or 02:30:00.")
    return seconds


def parse_path(text: str) -> Path:
    from forgebuild.system.files import real_path

    return real_path(text)


def complete_stack(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer([*_catalogued("stack", begun), *_catalogued("recipe", begun)], begun)


def complete_profile(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer(_catalogued("profile", begun), begun)


def complete_stage(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    from forgebuild.engine.request import make_request
    from forgebuild.spec.selection import PROJECT_FILE, select

    given = context.params
    # While an option's value is being typed, click has not yet given the argument its place.
    stack = given.get("stack") or next(iter(context.args), PROJECT_FILE)
    try:
        selection = select(stack, given.get("profile"), None, given.get("settings") or ())
        return _offer(make_request(selection).plan.stages, begun)
    except ForgeError:
        return []


def _catalogued(kind: str, begun: str) -> list[str]:
    """Return the names of this kind, and the TOML files whose paths start with `begun`."""
    import glob

    from forgebuild.spec.catalog import Catalog

    return [*Catalog.here().files(kind), *glob.glob(f"{glob.escape(begun)}*.toml")]


def _offer(names: Iterable[str], begun: str) -> list[str]:
    return sorted({name for name in names if name.startswith(begun)})


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_job_option = click.option(
    "--as-job", hidden=True, help="The script of the submission's chain that runs this."
)
data_area_option = click.option(
    "--profile",
    metavar="NAME|FILE",
    shell_complete=complete_profile,
    help="A profile that keeps its state in a data area.",
)
source_options = several(
    click.option("--mirror", metavar="DIR", help="Take sources from what `fetch --mirror` filled."),
    click.option("--offline", is_flag=True, help="Use only sources on this machine."),
)
profile_options = several(
    click.option(
        "--profile",
        shell_complete=complete_profile,
        metavar="NAME|FILE",
        help="The machine.  [default: the stack's, or as `forgebuild config` shows]",
    ),
    click.option(
        "--optimize",
        type=click.Choice(LEVELS),
        help="The optimisation level.  [default: the stack's, or the profile's]",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a key of the profile, or a recipe.NAME key of the stack.",
    ),
)


def _chosen_remote(context: click.Context, option: click.Parameter, given: str | None) -> Any:
    from forgebuild.spec.config import config

    return config().chosen_remote(given)


# Each is a field of `BuildOptions`. `submit` takes them too, and hands them on to its jobs.
build_options = several(
    click.option("--prefix", metavar="DIR", help="Where it goes.  [default: install/<stack>]"),
    click.option(
        "--variant", is_flag=True, help="Add the profile, compiler and level to that name."
    ),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Compile jobs, shared among the stages.  [default: what cores and memory allow]",
    ),
    click.option(
        "--until",
        metavar="STAGE",
        shell_complete=complete_stage,
        help="Build only this and what it needs; no prefix.",
    ),
    click.option(
        "--rebuild",
        metavar="STAGE",
        shell_complete=complete_stage,
        multiple=True,
        help="Compile this again, from clean and with nothing from the cache.",
    ),
    click.option(
        "--time-limit",
        type=parse_duration,
        metavar=DURATION,
        help="Stop after this long, with exit status 75. For submit: of each job.",
    ),
    source_options,
    click.option(
        "--remote",
        metavar="NAME|DIR|none",
        callback=_chosen_remote,
        help="Take finished stages from here.  [default: as `forgebuild config` shows]",
    ),
    click.option("--local-disk", metavar="DIR", help="Compile here. $NAME is expanded in the job."),
    click.option("--no-cache", is_flag=True, help="Neither use nor fill the compile cache."),
    click.option(
        "--develop",
        metavar="STAGE=DIR",
        multiple=True,
        help="Build this stage from your working folder, incrementally.",
    ),
)

# Each overrides the key of that name in the profile's [batch] table.
JOB_OPTIONS = ("scheduler", "queue", "account", "cpus", "memory", "directives")
job_options = several(
    click.option(
        "--scheduler",
        type=click.Choice(get_args(SchedulerName)),
        help="The batch system.  [default: the profile's]",
    ),
    click.option("--queue", metavar="NAME", help="Slurm's partition, or PJM's resource group."),
    click.option("--account", metavar="NAME", help="Slurm's account, or PJM's group."),
    click.option("--cpus", type=int, metavar="N", help="For each task.  [default: whole nodes]"),
    click.option("--memory", metavar="SIZE", help="For each node, as 64G."),
    click.option(
        "--directive",
        "directives",
        multiple=True,
        metavar="TEXT",
        help="Any other line for the scheduler, as --qos=long.",
    ),
)


def job_settings(profile: Profile, given: dict[str, Any]) -> Batch:
    """Return the profile's [batch] table, with the options that were given laid over it."""
    from forgebuild.spec.selection import select_batch

    batch = select_batch(profile, given)
    if batch.scheduler == "pjm" and not batch.account:
        say("warning: no group is named. Most sites need one: add --account GROUP.")
    return batch


def _find_prefix(context: click.Context, argument: click.Parameter, given: str | None) -> Any:
    from forgebuild.engine.last_build import find_prefix

    return None if context.resilient_parsing else find_prefix(given)


stack_argument = click.argument("stack", required=False, shell_complete=complete_stack)
prefix_argument = click.argument("prefix", required=False, callback=_find_prefix)
stages_argument = click.argument(
    "stages", nargs=-1, metavar="[STAGE]...", shell_complete=complete_stage
)


def takes_stack(function: Function) -> Function:
    """Add [STACK] and its options to a command, which gets a `Request` in their place."""
    return _with_request(function, as_last_built=False)


def takes_built_stack(function: Function) -> Function:
    """Do as `takes_stack`, but with no options given, use those of the stack's last build."""
    return _with_request(function, as_last_built=True)


def _with_request(function: Function, *, as_last_built: bool) -> Function:
    @stack_argument
    @profile_options
    @functools.wraps(function)
    def command(
        stack: str | None,
        profile: str | None,
        optimize: Level | None,
        settings: tuple[str, ...],
        **rest: Any,
    ) -> None:
        from msgspec.structs import replace

        from forgebuild.engine.last_build import Invocation, find_stack, means_a_stage
        from forgebuild.engine.request import make_request

        lacks_stage = "stages" in rest or rest.get("stage", "") is None
        needs_build = as_last_built and not rest.get("prefix")
        if stack and lacks_stage and means_a_stage(stack, as_last_built=needs_build):
            if "stages" in rest:
                rest["stages"] = (stack, *rest["stages"])
            else:
                rest["stage"] = stack
            stack = None
        given = Invocation(stack or "", profile, optimize, settings)
        found = find_stack(given, as_last_built=as_last_built)
        if found.options != given.options:
            say(f"Using the options of its last build: {shlex.join(found.options)}")
        if "prefix" in rest and not rest["prefix"]:
            rest["prefix"] = found.prefix
        request = make_request(found.select())
        function(replace(request, arguments=(found.stack, *found.options)), **rest)

    return command


def warn_of_dropped_options(request: Request) -> None:
    """Warn if the last build had options and this one has none, as it would start again."""
    from forgebuild.engine.last_build import last_build

    stack, *given = request.arguments
    last = last_build(stack)
    if last and last.options and not given:
        say(f"Its last build had options that this command lacks: {shlex.join(last.options)}")
