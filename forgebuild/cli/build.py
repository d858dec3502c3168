from typing import Any

import click

from forgebuild.cli.build_options import build_options
from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_stack, warn_of_dropped_options
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.build import build
from forgebuild.engine.options import BuildOptions
from forgebuild.system.errors import ForgeError, InputError


class JobCommand(click.Command):
    """A command that can run as a job of a submission."""

    def invoke(self, ctx: click.Context) -> Any:
        """A job can fail as early as in reading the stack, and that too ends its submission."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            if not (script := ctx.params["as_job"]):
                raise
            from forgebuild.engine.batch.job import BatchJob

            BatchJob.of(script).submission.end("failed")
            raise ForgeError(error.message, error.hint) from error  # PJM's chain stops at status 1.


@click.command("build", cls=JobCommand)
@takes_stack
@build_options
@click.option("--as-job", hidden=True, help="The script of the submission's chain that runs this.")
def command(request: Request, as_job: str | None, **given: Any) -> None:
    """Build STACK, or continue building it, and print its prefix.

    STACK is a file, a bundled stack, or one recipe as NAME or NAME@VERSION.
    """
    options = BuildOptions(**given)
    stop = stop_on_signals(options.time_limit)
    if not as_job:
        warn_of_dropped_options(request)
    with display() as emit:
        if as_job:
            from forgebuild.engine.batch.worker import build_as_job

            build_as_job(request, options, as_job, emit, stop)
            return
        build(request, options, emit, stop)
    if not options.until:
        click.echo(options.folder(request.plan))
