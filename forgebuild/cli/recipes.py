"""Writing recipes, and keeping their versions and patches up to date."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from forgebuild.cli.groups import Group, OptionalFirst
from forgebuild.cli.options import complete_stage, json_option, parse_path, takes_stack
from forgebuild.cli.output import print_json, print_table, say
from forgebuild.system.errors import ForgeError

if TYPE_CHECKING:
    from pathlib import Path

    from forgebuild.engine.request import Request
    from forgebuild.evidence.outdated import Pin
    from forgebuild.sources.fetcher import Fetcher

commands = click.Group()

_stage_argument = click.argument("stage", shell_complete=complete_stage)
_optional_stage_argument = click.argument("stage", shell_complete=complete_stage, required=False)
_tree_option = click.option(
    "--dir", "folder", metavar="DIR", help="The git tree.  [default: edit/STAGE, beside the stack]"
)


@commands.command()
@click.argument("source")
@click.option("--name", help="The recipe's name.  [default: from the source's name]")
@click.option("--version", help="Its version.  [default: from the source's name, tag or files]")
@click.option("--ref", help="For git: a branch, tag or commit.  [default: the commit of HEAD]")
def new(source: str, name: str | None, version: str | None, ref: str | None) -> None:
    """Draft a recipe, with its checksum and its build system.

    It writes recipes/NAME.toml. SOURCE is an archive's URL or path, a git repository, a PyPI name
    as NAME or NAME==VERSION, or Debian's source package, as debian:NAME or debian:FILE.
    """
    from forgebuild.cli.signals import stop_on_signals
    from forgebuild.sources.draft.recipe import write_draft

    path, todo = write_draft(source, name, version, ref, stop_on_signals())
    click.echo(path)
    say("\n".join(todo))


@commands.group(cls=Group)
def recipe() -> None:
    """Show a recipe as a stack resolves it, or add a version to one."""


@recipe.command()
@takes_stack
@_optional_stage_argument
def show(request: Request, stage: str | None) -> None:
    """Print where a stage's recipe is, and what it says in this stack.

    Without STAGE, it is the recipe that is named like STACK.
    """
    from forgebuild.plan.views import as_recipe

    plan = request.plan
    click.echo(as_recipe(request.selection, plan, stage or plan.name), nl=False)


@recipe.command("add-version")
@click.argument("name")
@click.argument("version")
@click.argument("source", required=False)
@click.option(
    "--stack",
    type=parse_path,
    metavar="FILE",
    help="Write it into this stack, and choose it there.",
)
def add(name: str, version: str, source: str | None, stack: Path | None) -> None:
    """Fetch another version of a recipe, and note its checksum.

    SOURCE is as for `new`. Left out, it is the default version's with the number changed.
    """
    from forgebuild.cli.signals import stop_on_signals
    from forgebuild.sources.access import Access
    from forgebuild.sources.draft.version import add_version
    from forgebuild.spec.selection import select_profile

    access = Access.of(select_profile(None))
    click.echo(add_version(name, version, source, stack, access, stop_on_signals()))


@commands.group(cls=Group)
def patch() -> None:
    """Check a stack's patches, or edit them as git commits."""


@patch.command()
@takes_stack
@_optional_stage_argument
def check(request: Request, stage: str | None) -> None:
    """Try the patches of a stack, or of one stage, without building."""
    from forgebuild.sources.patches.workflow import check_patches

    stages = [request.plan.stage(stage)] if stage else request.plan.stages.values()
    total = failures = 0
    with _fetcher(request) as fetcher:
        for name, verdict in check_patches(fetcher, stages, request.home.root):
            total += 1
            if verdict.failure:
                failures += 1
                click.echo(f"{name}: {verdict.patch} FAILS\n{verdict.failure}")
            else:
                click.echo("; ".join([f"{name}: {verdict.patch} applies", *verdict.remarks]))
    if failures:
        raise ForgeError(f"{failures} of {total} patches do not apply", "See above.")
    click.echo(f"{total} of {total} patches apply.")


@patch.command(cls=OptionalFirst)
@takes_stack
@_stage_argument
@_tree_option
def edit(request: Request, stage: str, folder: str | None) -> None:
    """Make a git tree of a stage's source, with a commit per patch.

    It prints the tree's path.
    """
    from forgebuild.sources.patches import workflow

    chosen, path = request.plan.stage(stage), workflow.tree_path(request.selection, stage, folder)
    with _fetcher(request) as fetcher:
        workflow.open_tree(fetcher, chosen, path)
    say("Add, amend, reorder or drop commits there, then run `forgebuild patch save`.")
    click.echo(path)


@patch.command(cls=OptionalFirst)
@takes_stack
@_stage_argument
@click.option("--to", "version", required=True, help="Another version of STAGE's recipe.")
@_tree_option
def refresh(request: Request, stage: str, version: str, folder: str | None) -> None:
    """Rebase a stage's patches onto another version, in such a tree."""
    from forgebuild.sources.patches import workflow

    chosen, path = request.plan.stage(stage), workflow.tree_path(request.selection, stage, folder)
    target = request.at_version(stage, version)
    with _fetcher(request) as fetcher:
        tree = workflow.open_tree(fetcher, chosen, path)
        fates, conflicts = workflow.refresh(fetcher, tree, target)
    print_table(list(fates.items()))
    then = f"run `forgebuild patch save` to move the stack to {stage} {version}."
    if conflicts:
        raise ForgeError(
            f"the rebase stopped at a conflict in {', '.join(conflicts)}",
            f"In {shlex.quote(str(path))}, resolve it and `git rebase --continue`. Then {then}",
        )
    say(f"Look over the result in {path}, then {then}")


@patch.command(cls=OptionalFirst)
@takes_stack
@_stage_argument
@_tree_option
def save(request: Request, stage: str, folder: str | None) -> None:
    """Write the tree's commits as patches, and list them in the stack.

    They go to patches/STAGE, beside the stack.
    """
    from forgebuild.sources.patches.save import save_series
    from forgebuild.sources.patches.workflow import tree_path

    saved = save_series(
        request.plan.stage(stage),
        tree_path(request.selection, stage, folder),
        request.selection,
        lambda version: request.at_version(stage, version),
        lambda: request.reread().plan.stage(stage),
    )
    for path in saved.written:
        click.echo(f"wrote {path}")
    if saved.listed_in:
        click.echo(f"updated {saved.listed_in}")
    elif not saved.written:
        click.echo("The patches are as they were.")
    if saved.ignored:
        names = ", ".join(saved.ignored[:5])
        say(f"warning: git ignores {names}; `git add -f` what belongs in a patch")


@contextmanager
def _fetcher(request: Request) -> Iterator[Fetcher]:
    from forgebuild.system.stop import Stop

    stop = Stop()
    with request.home.in_use(stop):
        yield request.fetcher(stop)


@commands.command()
@takes_stack
@click.option(
    "--debian-release",
    "releases",
    multiple=True,
    metavar="NAME",
    help="Look in this release, such as testing.  [default: the host's, and stable]",
)
@json_option
def outdated(request: Request, releases: tuple[str, ...], as_json: bool) -> None:
    """Say which pins have a newer release on PyPI or in Debian.

    It changes nothing.
    """
    from forgebuild.cli.signals import stop_on_signals
    from forgebuild.evidence.outdated import find_outdated

    found = find_outdated(request.plan, releases, stop_on_signals())
    if as_json:
        print_json({"stack": request.plan.name, "pins": found.pins, "problems": found.problems})
    else:
        _print_pins(found.pins)
    if found.problems:
        raise ForgeError(
            "\n  ".join(["the answer is incomplete, since these were not read:", *found.problems]),
            "Check pip's and apt's configuration, and that this machine can reach their servers.",
        )


def _print_pins(pins: list[Pin]) -> None:
    rows = [
        (pin.stage, pin.name, pin.pinned or "-", pin.newest or "?", pin.registry or "-", pin.note)
        for pin in pins
        if pin.state != "current" or pin.note
    ]
    if rows:
        print_table([("STAGE", "PACKAGE", "PINNED", "NEWEST", "REGISTRY", "NOTE"), *rows])
        click.echo()
    states = Counter(pin.state for pin in pins)
    others = len(pins) - states["outdated"] - states["current"]
    click.echo(f"{states['outdated']} outdated, {states['current']} current, {others} not checked.")


@commands.command()
@click.argument(
    "kind", type=click.Choice(["recipe", "stack", "profile", "known-issues", "suite", "config"])
)
def schema(kind: str) -> None:
    """Print the JSON Schema of a kind of TOML file, for an editor."""
    from forgebuild.spec.schema import schema_text

    click.echo(schema_text(kind))
