"""Starting out: what can be built, what a build would do, and whether it can work here."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from forgebuild.cli.options import (
    job_options,
    job_settings,
    json_option,
    parse_path,
    stages_argument,
    takes_stack,
    warn_of_dropped_options,
)
from forgebuild.cli.output import print_json, print_table, say
from forgebuild.system.errors import InputError
from forgebuild.system.units import duration

if TYPE_CHECKING:
    from forgebuild.engine.estimate import Estimate
    from forgebuild.engine.inspection import PlannedStage, Preview
    from forgebuild.engine.request import Request

commands = click.Group()


@commands.command()
def init() -> None:
    """Write a forge.toml for the Python project in this folder.

    It takes the packages from pylock.toml, a requirements file or pyproject.toml, and Python's
    version from .python-version or requires-python. It never overwrites a forge.toml.
    """
    from forgebuild.spec.first_stack import write_first_stack

    draft = write_first_stack(parse_path("."))
    say("Wrote forge.toml:\n")
    click.echo(draft.text, nl=False)
    for note in [*draft.notes, "To build it: forgebuild build"]:
        say(f"\n{note}")


@commands.command("list")
@click.argument(
    "kind",
    required=False,
    type=click.Choice(["stacks", "profiles", "recipes", "all"]),
    metavar="[stacks|profiles|recipes|all]",
)
@json_option
def list_(kind: str | None, as_json: bool) -> None:
    """List the stacks that can be named here, or profiles or recipes.

    A stack's time is an estimate for this machine's cores. With --json, all kinds are listed.
    """
    from forgebuild.engine.listing import KINDS, list_catalog

    shown = kind or ("all" if as_json else "stacks")
    listing, unreadable = list_catalog(KINDS if shown == "all" else [shown])
    for problem in unreadable:
        say(f"warning: {problem}")
    if as_json:
        print_json(listing)
        return
    headings = {
        "stacks": ("STACK", "FIRST BUILD", "PURPOSE"),
        "profiles": ("PROFILE", "PURPOSE"),
        "recipes": ("RECIPE", "VERSIONS", "PURPOSE"),
    }
    for number, (listed, entries) in enumerate(listing.items()):
        if number:
            click.echo()
        print_table([headings[listed], *(entry.cells for entry in entries)])
    if not kind:
        say("\nFor the rest: forgebuild list profiles, or forgebuild list recipes.")


@commands.command()
@takes_stack
@stages_argument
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
@click.option("--dot", is_flag=True, help="Draw them for Graphviz.")
def plan(
    request: Request,
    stages: tuple[str, ...],
    details: bool,
    as_json: bool,
    graph: bool,
    dot: bool,
    **where: Any,
) -> None:
    """Show what a build would do, and how long it would take.

    Name a STAGE for its details. This builds and fetches nothing, but it does run the probes of
    the profile and the recipes.
    """
    warn_of_dropped_options(request)
    if graph or dot:
        from forgebuild.plan.views import as_dot, as_tree

        click.echo("\n".join(as_dot(request.plan) if dot else as_tree(request.plan)))
        return
    from forgebuild.engine.inspection import preview_build
    from forgebuild.host.doctor import version_conflicts

    for conflict in version_conflicts(request.plan, request.machine):
        click.echo(f"warning: this cannot be built: {conflict}", err=True)
    preview = preview_build(request, stages, **where)
    if as_json:
        print_json(preview.as_record())
        return
    settings = f"profile {request.plan.profile.name}, optimize {request.plan.profile.optimize}"
    click.echo(f"{request.plan.name}: {settings}, {preview.compiler or 'compiler not probed'}")
    if request.plan.from_host:
        click.echo(f"from the host: {', '.join(request.plan.from_host)}")
    if details or stages:
        for planned in preview.stages:
            _print_details(planned)
    else:
        _print_overview(preview)
    if preview.estimate:
        _print_estimate(preview.estimate)


def _print_overview(preview: Preview) -> None:
    rows = [("STAGE", "VERSION", "STATE", "TIME", "REASON")]
    for planned in preview.stages:
        forecast = planned.forecast
        time = f"~{duration(forecast.seconds)}" if forecast.seconds else ""
        reason, *more = forecast.reasons or [""]
        if more:
            reason += f" (and {len(more)} more)"
        rows.append((planned.stage.name, planned.stage.version, forecast.action, time, reason))
    click.echo()
    print_table(rows)
    click.echo(f"\n{_summary(preview)}")
    click.echo("For sources, flags and patches, add a stage's name or --details.")


def _summary(preview: Preview) -> str:
    forecasts = [planned.forecast for planned in preview.stages]
    if all(each.action == "unknown" for each in forecasts):
        return f"{len(forecasts)} stages. What is built cannot be told without the compiler."
    todo = [each for each in forecasts if each.action not in ("done", "take")]
    text = f"{len(todo)} of {len(forecasts)} stages to do"
    if taken := sum(each.action == "take" for each in forecasts):
        text += f", {taken} to take"
    if preview.seconds:
        text += f", in ~{duration(preview.seconds)} with -j {preview.jobs}"
    return f"{text}."


def _print_details(planned: PlannedStage) -> None:
    stage, record = planned.stage, planned.as_record()
    if stage.is_wheels:
        traits, flags = ["wheels"], []
    else:
        traits = [record["system"], f"optimize {stage.optimize}"]
        flags = [" ".join(record["flags"])]
        if stage.flushes:
            flags.append("denormals flushed")
    if record["build_only"]:
        traits.append("build only")
    click.echo(f"\n{stage.name} {stage.version} ({', '.join(traits)}): {planned.forecast.action}")
    for reason in planned.forecast.reasons:
        click.echo(f"  {'reason':<11}{reason}")
    lists = {
        "source": [place for source in record["sources"] for place in source["locations"]],
        "flags": flags,
        "patches": record["patches"],
        "options": [f"{name}={value}" for name, value in stage.options.items()],
        "depends": stage.depends,
        "build with": stage.build_depends,
        "host needs": record["requires"],
    }
    for label, values in lists.items():
        if values:
            click.echo(f"  {label:<11}{', '.join(values)}")


def _print_estimate(estimate: Estimate) -> None:
    bases = Counter(estimate.bases.values())
    nodes = "1 node" if estimate.nodes == 1 else f"{estimate.nodes} nodes"
    click.echo(
        f"On {nodes} of {estimate.cores} cores: ~{duration(estimate.seconds)} and "
        f"{estimate.node_hours:.2f} node-hours, without the queue.\n"
        f"Stages timed by an earlier build: {bases['record']}; "
        f"by their recipe: {bases['recipe']}; not timed: {bases['none']}."
    )


@commands.command()
@takes_stack
@json_option
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Also write a file for a bug report.  [default with --submit: doctor-STACK.txt]",
)
@click.option("--submit", is_flag=True, help="Examine a compute node, in a job of ten minutes.")
@job_options
def doctor(request: Request, as_json: bool, output: str | None, submit: bool, **job: Any) -> None:
    """Find all that would keep a build from working here.

    Each problem comes with its remedy.
    """
    from forgebuild.host.examination import examine, report_path

    if submit:
        _submit_doctor(request, output, job, as_json)
        return
    if any(value not in (None, ()) for value in job.values()):
        raise InputError("the options for a job have no use without --submit", "Add --submit.")
    subject = (request.plan, request.machine, request.compiler, request.home)
    found = examine(*subject, report_path(output) if output else None, request.arguments)
    if as_json:
        verdict = {"ok": not found.errors, "problems": found.problems, "advice": found.advice}
        print_json({"stack": request.plan.name, **verdict})
    else:
        click.echo(found)
    click.get_current_context().exit(1 if found.errors else 0)


def _submit_doctor(
    request: Request, output: str | None, given: dict[str, Any], as_json: bool
) -> None:
    from forgebuild.engine.batch.submit import DOCTOR_TIME_LIMIT, submit_doctor
    from forgebuild.host.examination import report_path

    name = request.plan.name
    file = report_path(output or f"doctor-{name}.txt")
    batch = job_settings(request.plan.profile, given | {"time_limit": DOCTOR_TIME_LIMIT})
    job = submit_doctor(request, batch, file)
    if as_json:
        print_json({"stack": name, "job": job, "output": str(file)})
    else:
        click.echo(job)
    say(f"{name}: queued; the job will write {file}")
