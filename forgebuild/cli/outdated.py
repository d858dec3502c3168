import click

from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.evidence.report.outdated import Pin, survey
from forgebuild.sources.access import Access
from forgebuild.system.errors import ForgeError


@click.command("outdated")
@takes_stack
@click.option(
    "--debian-release",
    "releases",
    multiple=True,
    metavar="NAME",
    help="Look in this release, such as testing.  [default: the host's, and stable]",
)
@json_option
def command(request: Request, releases: tuple[str, ...], as_json: bool) -> None:
    """Say which pins of STACK have a newer release on PyPI or in Debian, and change nothing."""
    found = survey(request.plan, Access.of(request.plan.profile), releases, stop_on_signals())
    if as_json:
        print_json({"stack": request.plan.name, "pins": found.pins, "problems": found.problems})
    else:
        _print(found.pins)
    if found.problems:
        raise ForgeError(
            "\n  ".join(["the answer is incomplete, since these were not read:", *found.problems]),
            "Check pip's and apt's configuration, and that this machine can reach their servers.",
        )


def _print(pins: list[Pin]) -> None:
    rows = [
        (p.stage, p.name, p.pinned or "-", p.newest or "?", p.registry or "-", p.note)
        for p in pins
        if p.state != "current" or p.note
    ]
    if rows:
        print_table([("STAGE", "PACKAGE", "PINNED", "NEWEST", "REGISTRY", "NOTE"), *rows])
        click.echo()
    states = [pin.state for pin in pins]
    outdated, current = states.count("outdated"), states.count("current")
    click.echo(
        f"{outdated} outdated, {current} current, {len(pins) - outdated - current} not checked."
    )
