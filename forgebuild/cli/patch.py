import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from forgebuild.cli.completion import complete_stage
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.text import print_table
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.catalog import is_shared, root_of
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import real_path
from forgebuild.system.stop import Stop

_dir_option = click.option(
    "--dir", "folder", metavar="DIR", help="The git tree.  [default: edit/STAGE, beside the stack]"
)


@click.group("patch")
def command() -> None:
    """Check a stack's patches, or edit them as git commits."""


@command.command()
@takes_stack
@click.argument("stage", shell_complete=complete_stage, required=False)
def check(request: Request, stage: str | None) -> None:
    """Try the patches of STACK, or of one STAGE, without building."""
    stages = [request.plan.stage(stage)] if stage else request.plan.stages.values()
    patched = [each for each in stages if each.patches]
    with _fetcher(request) as fetcher:
        failures = sum(_try_patches(request, fetcher, each) for each in patched)
    total = sum(len(each.patches) for each in patched)
    if failures:
        raise ForgeError(f"{failures} of {total} patches do not apply", "See above.")
    click.echo(f"{total} of {total} patches apply.")


@command.command()
@takes_stack
@click.argument("stage", shell_complete=complete_stage)
@_dir_option
def edit(request: Request, stage: str, folder: str | None) -> None:
    """Make a git tree of STAGE's source, with one commit per patch, and print its path."""
    from forgebuild.sources.patches import workflow

    chosen, path = request.plan.stage(stage), _tree_path(request, stage, folder)
    with _fetcher(request) as fetcher:
        workflow.open_tree(fetcher, chosen, path)
    click.echo(
        "Add, amend, reorder or drop commits there, then run `forgebuild patch save`.", err=True
    )
    click.echo(path)


@command.command()
@takes_stack
@click.argument("stage", shell_complete=complete_stage)
@click.option("--to", "version", required=True, help="Another version of STAGE's recipe.")
@_dir_option
def refresh(request: Request, stage: str, version: str, folder: str | None) -> None:
    """Rebase STAGE's patches onto another version, in a git tree like that of `edit`."""
    from forgebuild.sources.patches import workflow

    chosen, path = request.plan.stage(stage), _tree_path(request, stage, folder)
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
    click.echo(f"Look over the result in {path}, then {then}", err=True)


@command.command()
@takes_stack
@click.argument("stage", shell_complete=complete_stage)
@_dir_option
def save(request: Request, stage: str, folder: str | None) -> None:
    """Write the git tree's commits to patches/STAGE beside the stack, and list them in it."""
    from forgebuild.sources.patches.save import save_series

    saved = save_series(
        request.plan.stage(stage),
        _tree_path(request, stage, folder),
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
        click.echo(f"warning: git ignores {names}; `git add -f` what belongs in a patch", err=True)


@contextmanager
def _fetcher(request: Request) -> Iterator[Fetcher]:
    stop = Stop()
    with request.home.in_use(stop):
        yield request.fetcher(stop)


def _tree_path(request: Request, stage: str, folder: str | None) -> Path:
    file = request.selection.lineage[-1].path
    if is_shared(file):
        raise InputError(
            f"{request.plan.name} is bundled or your site's, so its patches cannot be saved",
            f'Use a stack file with name = "mine" and extends = "{request.plan.name}".',
        )
    return real_path(folder or root_of(file) / "edit" / stage)


def _try_patches(request: Request, fetcher: Fetcher, stage: Stage) -> int:
    from forgebuild.sources.patches.workflow import try_patches

    failures = 0
    with TemporaryDirectory(dir=request.home.root) as scratch:
        for verdict in try_patches(fetcher, stage, Path(scratch)):
            said = "; ".join(["applies", *verdict.remarks])
            if verdict.failure:
                failures, said = failures + 1, f"FAILS\n{verdict.failure}"
            click.echo(f"{stage.name}: {verdict.patch} {said}")
    return failures
