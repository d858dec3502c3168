import click

from forgebuild.cli.completion import complete_stack
from forgebuild.cli.request import profile_options
from forgebuild.engine.batch.submission import Submission
from forgebuild.spec.fields import Level
from forgebuild.spec.selection import select, select_profile
from forgebuild.system.home import Home


@click.command("cancel")
@click.argument("stack", required=False, shell_complete=complete_stack)
@profile_options
def command(
    stack: str | None, profile: str | None, optimize: Level | None, settings: list[str]
) -> None:
    """End the jobs that were submitted for STACK, or for any stack. Their work is kept."""
    chosen = select(stack, profile, optimize, settings) if stack else None
    home = Home.locate((chosen.profile if chosen else select_profile(profile, settings)).data_area)
    submissions = Submission.all(home, chosen.name if chosen else None)
    ids = [job for submission in submissions for job in submission.cancel()]
    click.echo(
        f"Cancelled {', '.join(ids)}." if ids else f"No job is queued or running for {home.root}."
    )
