"""Working through a batch system, and preparing to build for another kind of node."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any, Literal

import click

from forgebuild.cli.options import (
    DURATION,
    JOB_OPTIONS,
    build_options,
    job_options,
    job_settings,
    parse_duration,
    profile_options,
    stack_argument,
    takes_stack,
    warn_of_dropped_options,
)
from forgebuild.cli.output import say, watching

if TYPE_CHECKING:
    from forgebuild.engine.request import Request
    from forgebuild.spec.fields import Level

commands = click.Group()


@commands.command()
@takes_stack
@job_options
@click.option("--nodes", type=int, metavar="N", help="Build on this many at once.  [default: 1]")
@click.option("--max-jobs", type=int, metavar="N", help="In a row, on each node.  [default: 5]")
@click.option("--dry-run", is_flag=True, help="Print the scripts and commands, and do nothing.")
@click.option(
    "--test",
    type=click.Choice(["quick", "full"]),
    help="Build nothing, and run this tier of `forgebuild test` on one node.",
)
@build_options
def submit(request: Request, dry_run: bool, test: str | None, **given: Any) -> None:
    """Fetch here, and build in batch jobs that continue each other."""
    from forgebuild.engine.batch.submit import propose
    from forgebuild.engine.options import BuildOptions
    from forgebuild.evidence.suites.submit import propose_tests

    job = {name: given.pop(name) for name in (*JOB_OPTIONS, "nodes", "max_jobs")}
    options, name = BuildOptions(**given), request.plan.name
    job |= {"time_limit": options.time_limit, "local_disk": options.local_disk}
    batch = job_settings(request.plan.profile, job)
    warn_of_dropped_options(request)
    if test:
        proposal = propose_tests(request, options, batch, test)
    else:
        proposal = propose(request, options, batch)
    if dry_run:
        click.echo("\n".join(proposal.preview()))
        return
    with watching() as (emit, stop):
        request = proposal.prepare(emit, stop)
    for job_id in proposal.queue(request):
        click.echo(job_id)
    stack, count = shlex.join(request.arguments), f"{len(proposal.scripts)} x {batch.max_jobs}"
    say(f"{name}: queued {count} jobs; logs in {proposal.submission.folder}")
    say(f"To follow them: forgebuild status {stack}")
    say(f"To end them:    forgebuild cancel {stack}")


@commands.command()
@stack_argument
@profile_options
def cancel(
    stack: str | None, profile: str | None, optimize: Level | None, settings: tuple[str, ...]
) -> None:
    """End the jobs that were submitted. Their work is kept.

    Without STACK, it ends those of ./forge.toml, or of every stack if there is no such file.
    """
    from forgebuild.engine.batch.submit import cancel_submissions
    from forgebuild.engine.last_build import Invocation

    ids, home = cancel_submissions(Invocation(stack or "", profile, optimize, settings))
    if ids:
        click.echo(f"Cancelled {', '.join(ids)}.")
    else:
        click.echo(f"No job is queued or running for {home}.")


@commands.command("job-script")
@click.argument("pack")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--nodes", type=click.IntRange(1), default=1, metavar="N", help="How many.  [default: 1]"
)
@click.option(
    "--ranks-per-node",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="MPI ranks on each node.  [default: 1]",
)
@click.option(
    "--time-limit",
    type=parse_duration,
    metavar=DURATION,
    help="Of the job.  [default: the profile's]",
)
@click.option("--local-disk", metavar="DIR", help="Where each node unpacks. $NAME is expanded.")
@click.option(
    "--profiler",
    type=click.Choice(["fipp", "fapp"]),
    help="Run it under one of Fujitsu's profilers.",
)
@click.option("--large-pages", is_flag=True, help="Give the ranks' memory large pages.")
@job_options
@profile_options
def job_script(
    pack: str,
    words: tuple[str, ...],
    nodes: int,
    ranks_per_node: int,
    profiler: Literal["fipp", "fapp"] | None,
    large_pages: bool,
    profile: str | None,
    optimize: Level | None,
    settings: tuple[str, ...],
    **job: Any,
) -> None:
    """Print a job that runs your command from a pack, under MPI.

    The job unpacks PACK on each node first. Where no default profile is configured, one that is
    named after --scheduler is used.
    """
    from forgebuild.engine.batch.run_job import Run, run_profile, run_script

    batch = job_settings(run_profile(profile, job["scheduler"], settings), job)
    run = Run(pack, words, nodes, ranks_per_node, profiler, large_pages)
    click.echo(run_script(run, batch), nl=False)


@commands.command()
@click.argument("folder")
@click.argument("packages", nargs=-1)
def sysroot(folder: str, packages: tuple[str, ...]) -> None:
    """Make a sysroot for cross builds from Debian's arm64 packages.

    FOLDER gets the C, C++ and OpenMP libraries, the PACKAGES, and all that they depend on. It
    needs no root.
    """
    from forgebuild.sources.debian_sysroot import make_sysroot
    from forgebuild.system.files import user_path
    from forgebuild.system.home import require_plain

    root = user_path(folder).absolute()
    require_plain("the sysroot", root, "Choose another folder.")
    count = make_sysroot(root, "arm64", packages)
    say(f"{count} packages. To use it, add --set cross.sysroot={root}")
    click.echo(root)
