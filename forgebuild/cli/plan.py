from collections import Counter
from typing import Any

import click
import msgspec

from forgebuild.cli.completion import complete_stage
from forgebuild.cli.request import Request, takes_stack, warn_of_dropped_options
from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.engine.estimate import Estimate
from forgebuild.engine.forecast import Forecast, estimate_on_nodes, forecast
from forgebuild.evidence.report.graph import as_dot, as_tree
from forgebuild.host.compilers import presumed_compiler
from forgebuild.host.resources import usable_cores
from forgebuild.plan.builders.systems import steps_for
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.sources.locations import locations
from forgebuild.spec.stage import Stage, Wheels
from forgebuild.system.units import duration
from forgebuild.system.variables import assign

_HEADING = ("STAGE", "VERSION", "STATE", "TIME", "REASON")


@click.command("plan")
@takes_stack
@click.argument("stages", nargs=-1, metavar="[STAGE]...", shell_complete=complete_stage)
@click.option("--details", is_flag=True, help="Give each stage's sources, flags and patches.")
@click.option(
    "--remote", metavar="NAME|DIR", help="Say what `build --remote` would take from here."
)
@click.option(
    "--nodes", type=click.IntRange(1, 10**6), metavar="N", help="Estimate the time on N nodes."
)
@click.option(
    "--cores",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Of each node.  [default: batch.cpus, or this machine's]",
)
@json_option
@click.option("--graph", is_flag=True, help="Draw the stages and what they need.")
@click.option("--dot", is_flag=True, help="The same, for Graphviz.")
def command(
    request: Request,
    stages: tuple[str, ...],
    details: bool,
    remote: str | None,
    nodes: int | None,
    cores: int | None,
    as_json: bool,
    graph: bool,
    dot: bool,
) -> None:
    """Show what building STACK would do, in order. Name a STAGE for its details.

    It builds and fetches nothing, but it does run the probes of the profile and the recipes.
    """
    plan = request.plan
    warn_of_dropped_options(request)
    if graph or dot:
        click.echo("\n".join((as_dot if dot else as_tree)(plan)))
        return
    chosen = [plan.stage(name) for name in stages] or list(plan.stages.values())
    jobs = cores or (nodes and plan.profile.batch.cpus) or usable_cores()
    found = forecast(request, remote, jobs)
    guess = estimate_on_nodes(request, found, nodes, jobs) if nodes else None
    compiler = str(request.compiler) if isinstance(request.compiler, Compiler) else None
    if as_json:
        head = {"stack": plan.name, "profile": plan.profile.name, "compiler": compiler}
        rows = [_describe(request, stage, found[stage.name]) for stage in chosen]
        extra = {"estimate": msgspec.to_builtins(guess)} if guess else {}
        print_json({**head, "from_host": plan.from_host, "stages": rows, **extra})
        return
    settings = f"profile {plan.profile.name}, optimize {plan.profile.optimize}"
    click.echo(f"{plan.name}: {settings}, {compiler or 'compiler not probed'}")
    if plan.from_host:
        click.echo(f"from the host: {', '.join(plan.from_host)}")
    if details or stages:
        for stage in chosen:
            _print_details(request, stage, found[stage.name])
    else:
        click.echo()
        print_table([_HEADING, *(_cells(stage, found[stage.name]) for stage in chosen)])
        click.echo(f"\n{_summary(list(found.values()), jobs)}")
        click.echo("For sources, flags and patches, add a stage's name or --details.")
    if guess:
        click.echo(_in_words(guess))


def _in_words(guess: Estimate) -> str:
    bases = Counter(guess.bases.values())
    nodes = "1 node" if guess.nodes == 1 else f"{guess.nodes} nodes"
    return (
        f"On {nodes} of {guess.cores} cores: ~{duration(guess.seconds)} and "
        f"{guess.node_hours:.2f} node-hours, without the queue.\n"
        f"Stages timed by an earlier build: {bases['record']}; "
        f"by their recipe: {bases['recipe']}; not timed: {bases['none']}."
    )


def _cells(stage: Stage, found: Forecast) -> tuple[str, ...]:
    time = f"~{duration(found.seconds)}" if found.seconds else ""
    first, *more = found.reasons or [""]
    reason = first + (f" (and {len(more)} more)" if more else "")
    return stage.name, stage.version, found.action, time, reason


def _summary(found: list[Forecast], jobs: int) -> str:
    if all(each.action == "unknown" for each in found):
        return f"{len(found)} stages. What is built cannot be told without the compiler."
    taken = sum(each.action == "take" for each in found)
    todo = [each for each in found if each.action not in ("done", "take")]
    text = f"{len(todo)} of {len(found)} stages to do" + (f", {taken} to take" if taken else "")
    if seconds := sum(each.seconds or 0 for each in todo):
        return f"{text}. The times above add up to ~{duration(seconds)}, with -j {jobs}."
    return f"{text}."


def _describe(request: Request, stage: Stage, found: Forecast) -> dict[str, Any]:
    return {
        "name": stage.name,
        "version": stage.version,
        "recipe": str(stage.recipe_file),
        "system": stage.build.system,
        "optimize": stage.optimize,
        "options": stage.options,
        "build_only": stage.name not in {each.name for each in request.plan.delivered},
        "sources": [{"dir": s.dir, "locations": locations(s.source)} for s in stage.sources],
        "patches": [patch.name for patch in stage.patches],
        "depends": stage.depends,
        "build_depends": stage.build_depends,
        "requires": list(dict.fromkeys(need.name for need in stage.requires)),
        "state": found.status.state,
        "detail": found.status.detail,
        "key": found.status.key,
        **_flags(request, stage),
        **({"remote": found.remote} if found.remote else {}),
    }


def _flags(request: Request, stage: Stage) -> dict[str, Any]:
    """Without the compiler, these are what it would be given before any probe."""
    profile = request.plan.profile
    compiler = request.host.compiler if request.host else presumed_compiler(profile.compiler)
    env = assign({}, steps_for(stage, profile, compiler, request.machine).env)
    return {
        "flags": code_flags(stage, profile, compiler, request.machine),
        "flushes_denormals": stage.flushes,
        "env": env,
    }


def _print_details(request: Request, stage: Stage, found: Forecast) -> None:
    row = _describe(request, stage, found)
    if stage.sources and isinstance(stage.sources[0].source, Wheels):
        traits, flags = ["wheels"], []
    else:
        traits = [row["system"], f"optimize {stage.optimize}"]
        flags = [" ".join(row["flags"]), *(["denormals flushed"] if stage.flushes else [])]
    if row["build_only"]:
        traits.append("build only")
    click.echo(f"\n{stage.name} {stage.version} ({', '.join(traits)}): {found.action}")
    for reason in found.reasons:
        click.echo(f"  {'reason':<11}{reason}")
    lists = {
        "source": [place for source in row["sources"] for place in source["locations"]],
        "flags": flags,
        "patches": row["patches"],
        "options": [f"{name}={value}" for name, value in stage.options.items()],
        "depends": stage.depends,
        "build with": stage.build_depends,
        "host needs": row["requires"],
    }
    for label, values in lists.items():
        if values:
            click.echo(f"  {label:<11}{', '.join(values)}")
