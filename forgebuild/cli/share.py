"""Giving a result to others: as a copy, a pack, a project, finished stages or a site's module."""

from __future__ import annotations

import shlex
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from forgebuild.cli.groups import OptionalFirst
from forgebuild.cli.options import (
    data_area_option,
    json_option,
    parse_path,
    prefix_argument,
    takes_built_stack,
)
from forgebuild.cli.output import print_json, print_table, say, watching
from forgebuild.system.units import size

if TYPE_CHECKING:
    from pathlib import Path

    from forgebuild.engine.request import Request
    from forgebuild.prefix.actions import Action

commands = click.Group()


@commands.command(cls=OptionalFirst)
@click.argument("source", required=False)
@click.argument("dest", type=parse_path)
@click.option("-n", "--dry-run", is_flag=True, help="List what would change in DEST, and stop.")
@click.option("--undo", is_flag=True, help="Bring back what DEST was before its last update.")
@click.option("--replace", is_flag=True, help="Let it take the place of another stack in DEST.")
def copy(source: str | None, dest: Path, dry_run: bool, undo: bool, replace: bool) -> None:
    """Make a copy of a prefix or a pack, or update an earlier copy.

    SOURCE is a prefix, a pack or a stack, by default ./forge.toml. Files that you added to an
    earlier copy in DEST are kept. --undo takes DEST alone.
    """
    from forgebuild.engine.last_build import find_prefix
    from forgebuild.prefix.ship.copy import copy_prefix, preview_copy
    from forgebuild.prefix.ship.undo import preview_undo, undo_copy

    if undo and source:
        raise click.UsageError("--undo takes no SOURCE: the copy holds all that it needs.")
    with watching() as (emit, stop):
        if undo and dry_run:
            _print_actions(preview_undo(dest))
        elif undo:
            undo_copy(dest, emit, stop)
        elif dry_run:
            _print_actions(preview_copy(find_prefix(source), dest, emit, stop, replace=replace))
        else:
            copy_prefix(find_prefix(source), dest, emit, stop, replace=replace)
    if not dry_run:
        click.echo(dest)


def _print_actions(actions: list[Action]) -> None:
    for action in sorted(actions, key=lambda action: action.name):
        click.echo(f"{action.verb:<10}{action.name}")
    counts = Counter(action.verb for action in actions)
    verbs = ", ".join(f"{verb} {count}" for verb, count in counts.items())
    written = size(sum(action.size for action in actions))
    summary = f"It would {verbs}, and write {written}." if actions else "The copy is up to date."
    say(f"{summary} Nothing was changed.")


@commands.command()
@prefix_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=parse_path,
    metavar="FILE",
    help="The pack. Its name ends in .tar, .tar.gz, .tar.zst, .squashfs or .sif.",
)
@click.option("--base", metavar="IMAGE", help="For a .sif: the system to put the prefix in.")
def pack(prefix: Path, output: Path, base: str | None) -> None:
    """Write a prefix, with what you added to it, as one file."""
    from forgebuild.prefix.ship.pack import pack_prefix

    with watching() as (emit, stop):
        pack_prefix(prefix, output, base, emit, stop)
    click.echo(output)


@commands.command(cls=OptionalFirst)
@prefix_argument
@click.argument("folder")
def export(prefix: Path, folder: str) -> None:
    """Write out the project that built a prefix, to build it again.

    FOLDER gets the stack, recipes, patches, lock and options.
    """
    from forgebuild.prefix.export import STACK, export_project

    destination = parse_path(folder)
    for line in export_project(prefix, destination):
        say(line)
    click.echo(destination)
    say(f"To build the same, give {shlex.quote(f'{folder}/{STACK}')} to `build` or `submit`.")


@commands.command()
@takes_built_stack
@click.option("--remote", required=True, metavar="NAME|DIR", help="A Conan remote, or a folder.")
@click.option(
    "--sign",
    type=parse_path,
    metavar="KEY",
    help="Sign with this OpenSSH Ed25519 private key file.",
)
def push(request: Request, remote: str, sign: Path | None) -> None:
    """Share finished stages, for `build --remote` to take."""
    from forgebuild.cli.signals import stop_on_signals
    from forgebuild.engine.transfers import push_stack

    key = None
    if sign:
        from forgebuild.store.remote.signing import SigningKey

        key = SigningKey.read(sign, _ask_passphrase)
    if unfinished := push_stack(request, remote, key, click.echo, stop_on_signals()):
        say(f"not finished, so not pushed: {', '.join(unfinished)}")


def _ask_passphrase() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\n")
    return str(click.prompt("The key's passphrase", hide_input=True, err=True))


@commands.command("publish", cls=OptionalFirst)
@prefix_argument
@click.argument("root", type=parse_path)
@click.option("--default", "as_default", is_flag=True, help="Make it the version that users get.")
@click.option(
    "--version", metavar="NAME", help="Its name there.  [default: the build's date and a digest]"
)
@click.option("--variant", is_flag=True, help="Add the profile, compiler and level to that name.")
@data_area_option
def publish_prefix(prefix: Path, root: Path, **options: Any) -> None:
    """Put a read-only copy and its modulefile under a site's root."""
    from forgebuild.prefix.ship.publish import PublishOptions, publish

    with watching() as (emit, stop):
        tree = publish(prefix, root, PublishOptions(**options), emit, stop)
    click.echo(tree)


@commands.command()
@click.argument("root", type=parse_path)
@json_option
def published(root: Path, as_json: bool) -> None:
    """List the versions that are published under a site's root."""
    from forgebuild.prefix.ship.site import published_versions

    versions = published_versions(root)
    if as_json:
        print_json({"versions": versions})
        return
    rows = [("MODULE", "STATE", "SIZE", "PUBLISHED", "BY", "PROFILE", "LEVEL", "COMPILER")]
    for each in versions:
        module, day = f"{each.stack}/{each.version}", each.published[:10]
        built_with = (each.profile, each.optimize, each.compiler)
        rows.append((module, each.state, size(each.size), day, each.owner, *built_with))
    print_table(rows)


@commands.command("withdraw")
@click.argument("root", type=parse_path)
@click.argument("module", metavar="STACK/VERSION")
@click.option("--default", metavar="VERSION", help="The version that users get from now on.")
@click.option("--delete", is_flag=True, help="Also delete its files. Jobs that use them will fail.")
def withdraw_version(root: Path, module: str, default: str | None, delete: bool) -> None:
    """Take a published version's module away, so that no one loads it."""
    from forgebuild.prefix.ship.site import withdraw

    with watching() as (emit, stop):
        withdraw(root, module, emit, stop, new_default=default, delete=delete)
