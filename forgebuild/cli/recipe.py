import click

from forgebuild.cli.completion import complete_stage
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.evidence.report.resolved import resolved_recipe
from forgebuild.sources.access import Access
from forgebuild.sources.draft.version import add_version
from forgebuild.spec.selection import select_profile
from forgebuild.system.files import real_path


@click.group("recipe")
def command() -> None:
    """Show a recipe as a stack resolves it, or add a version to one."""


@command.command()
@takes_stack
@click.argument("stage", shell_complete=complete_stage, required=False)
def show(request: Request, stage: str | None) -> None:
    """Print where the recipe of STAGE is, and what it says once STACK's choices are made.

    Without STAGE, it is the recipe that is named like STACK.
    """
    plan = request.plan
    click.echo(resolved_recipe(request.selection, plan, stage or plan.name), nl=False)


@command.command("add-version")
@click.argument("name")
@click.argument("version")
@click.argument("source", required=False)
@click.option("--stack", metavar="FILE", help="Write it into this stack, and choose it there.")
def add(name: str, version: str, source: str | None, stack: str | None) -> None:
    """Fetch VERSION of the recipe NAME, and write it down with its checksum.

    SOURCE is as for `new`. Left out, it is the default version's with the number changed.
    """
    access, file = Access.of(select_profile(None)), real_path(stack) if stack else None
    click.echo(add_version(name, version, source, file, access, stop_on_signals()))
