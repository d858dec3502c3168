import shutil
import sys

import click

from forgebuild.cli.completion import complete_stage
from forgebuild.cli.request import Request, takes_built_stack
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError


@click.command("log")
@takes_built_stack
@click.argument("stage", shell_complete=complete_stage)
@click.option("--path", is_flag=True, help="Print the log's path, as for `tail -f`.")
def command(request: Request, stage: str, path: bool) -> None:
    """Print the log of one STAGE of STACK, with every attempt."""
    request.plan.stage(stage)
    state = request.known_state() or request.state()
    logs = [state.slot(stage).log]
    if built := state.built.get(stage):  # Another slot may have built the same thing first.
        logs.insert(0, Slot(request.home.work / built.slot).log)
    log = next((log for log in logs if log.exists()), None)
    if not log:
        raise ForgeError(
            f"{stage} has no log: it has not been started with these settings",
            "Give the --profile, --optimize and --set options that the build had.",
        )
    if path:
        click.echo(log)
        return
    with log.open("rb") as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)
    sys.stdout.flush()
