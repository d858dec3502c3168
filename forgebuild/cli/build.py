"""Building a stack, following the build, and finding out why a stage failed."""

from __future__ import annotations

import shutil
import signal
import sys
import textwrap
from typing import IO, TYPE_CHECKING, Any

import click

from forgebuild.cli.groups import JobCommand, OptionalFirst
from forgebuild.cli.options import (
    as_job_option,
    build_options,
    complete_stage,
    json_option,
    parse_path,
    takes_built_stack,
    takes_stack,
    warn_of_dropped_options,
)
from forgebuild.cli.output import print_json, print_table, watching
from forgebuild.system.errors import Interrupted
from forgebuild.system.units import duration

if TYPE_CHECKING:
    from pathlib import Path

    from forgebuild.engine.inspection import SubmissionStatus
    from forgebuild.engine.request import Request

commands = click.Group()


@commands.command()
@takes_stack
@click.option(
    "--mirror", type=parse_path, metavar="DIR", help="Also collect them here, for `build --mirror`."
)
@click.option("--update", is_flag=True, help="Move the pins in forge.lock to what is newest.")
@click.option(
    "--lock-only", is_flag=True, help="Write forge.lock, and download no more than that takes."
)
def fetch(request: Request, mirror: Path | None, update: bool, lock_only: bool) -> None:
    """Download the sources, and build nothing.

    It takes all that STACK and its test suites need under its profile.
    """
    from forgebuild.engine.transfers import fetch_stack, lock_stack
    from forgebuild.evidence.suites.suite import suite_downloads

    if lock_only and mirror:
        raise click.UsageError("--lock-only downloads nothing for --mirror. Leave one out.")
    with watching() as (emit, stop):
        if lock_only:
            lock_stack(request, emit, stop, update=update)
        else:
            fetch_stack(request, suite_downloads, emit, stop, mirror=mirror, update=update)


@commands.command(cls=JobCommand)
@takes_stack
@build_options
@as_job_option
def build(request: Request, as_job: str | None, **given: Any) -> None:
    """Build a stack, or continue building it, and print its prefix."""
    from forgebuild.engine.build import build as build_stack
    from forgebuild.engine.options import BuildOptions

    options = BuildOptions(**given)
    if as_job:
        from forgebuild.engine.batch.job import build_as_job

        with watching(options.time_limit) as (emit, stop):
            build_as_job(request, options, as_job, emit, stop)
        return
    warn_of_dropped_options(request)
    with watching(options.time_limit) as (emit, stop):
        build_stack(request, options, emit, stop)
    if not options.until:
        click.echo(options.folder(request.plan))


@commands.command()
@takes_built_stack
@json_option
def status(request: Request, as_json: bool) -> None:
    """Show each stage's state, with the time spent and left."""
    from forgebuild.engine.inspection import stack_status

    found = stack_status(request)
    if as_json:
        print_json(found)
        return
    rows = [("STAGE", "VERSION", "STATE", "SPENT", "LEFT", "")]
    for stage in found.stages:
        is_repeated = stage.state == "unknown" and stage is not found.stages[0]
        detail = "" if is_repeated else stage.detail
        spent = duration(stage.seconds_spent) if stage.seconds_spent else ""
        left = f"~{duration(stage.seconds_left)}" if stage.seconds_left else ""
        rows.append((stage.name, stage.version, stage.state, spent, left, detail))
    print_table(rows)
    if found.submission:
        _print_submission(found.submission)


def _print_submission(submission: SubmissionStatus) -> None:
    click.echo(f"\nSubmitted to {submission.scheduler}: {submission.state}")
    print_table([(f"  job {job['id']}", job["state"]) for job in submission.jobs])
    if submission.cause:
        click.echo(textwrap.indent(f"cause: {submission.cause}", "  "))
    click.echo(f"  logs: {submission.logs}")
    if submission.state in ("ran out", "failed", "cancelled"):
        click.echo(f"  to continue: {submission.command}")


@commands.command()
@takes_built_stack
@json_option
def why(request: Request, as_json: bool) -> None:
    """Say why each stage would be built.

    It names the inputs that have changed since the stage's last build.
    """
    from forgebuild.engine.inspection import why_built

    stages = why_built(request)
    if as_json:
        print_json({"stack": request.plan.name, "stages": stages})
        return
    for stage in stages:
        click.echo(f"{stage.name}: " + "\n  ".join(stage.reasons or ["up to date"]))


@commands.command(cls=OptionalFirst)
@takes_built_stack
@click.argument("stage", shell_complete=complete_stage)
@click.option("--path", is_flag=True, help="Print the log's path, as for `tail -f`.")
def log(request: Request, stage: str, path: bool) -> None:
    """Print the log of one stage, with every attempt."""
    from forgebuild.engine.inspection import log_of

    file = log_of(request, stage)
    if path:
        click.echo(file)
        return
    with file.open("rb") as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)


@commands.command(cls=OptionalFirst)
@takes_stack
@click.argument("stage", shell_complete=complete_stage)
@click.option("-c", "--command", "text", metavar="TEXT", help="Run this, and exit with its status.")
def shell(request: Request, stage: str, text: str | None) -> None:
    """Open bash in a stage's source, with its build's environment."""
    from forgebuild.cli.display import display
    from forgebuild.engine.shell import open_shell
    from forgebuild.system.stop import Stop

    stop = Stop()
    # Inside the shell, Ctrl-C is meant for the shell's command, and must not end our lease.
    signal.signal(signal.SIGINT, lambda *_: stop.request(Interrupted("interrupted")))
    with display() as emit:
        exit_status = open_shell(request, stage, text, emit, stop)
    click.get_current_context().exit(exit_status)


@commands.command("diagnose")
@click.argument("log", type=click.File("rb"))
@json_option
def diagnose_log(log: IO[bytes], as_json: bool) -> None:
    """Look for known issues in a build's or a job's log.

    With - as LOG, it reads stdin.
    """
    from forgebuild.prefix.diagnosis import diagnose
    from forgebuild.spec.catalog import Catalog
    from forgebuild.spec.issues import known_issues

    found = diagnose(log, known_issues(Catalog.here()))
    if as_json:
        print_json({"issues": found})
    else:
        click.echo("\n".join(map(str, found)) or "It shows no known issue.")
