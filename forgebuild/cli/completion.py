"""What the shell offers for STACK, STAGE and --profile."""

import glob
from pathlib import Path

import click

from forgebuild.host.probe import target_machine
from forgebuild.plan.layers import Target
from forgebuild.plan.resolve import resolve
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.selection import select
from forgebuild.system.errors import ForgeError


def complete_stack(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    catalog = Catalog((Path.cwd(),))
    return _offer([*catalog.files("stack"), *catalog.files("recipe"), *_files(begun)], begun)


def complete_profile(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer([*Catalog((Path.cwd(),)).files("profile"), *_files(begun)], begun)


def complete_stage(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    given = context.params
    # While an option's value is being typed, click has not yet given the argument its place.
    stack = given.get("stack") or next(iter(context.args), "")
    try:
        chosen = select(stack, given.get("profile"), None, given.get("settings") or ())
        profile = chosen.profile
        plan = resolve(chosen, Target(profile, target_machine(profile), profile.compiler.family))
    except ForgeError:
        return []
    return _offer(list(plan.stages), begun)


def _files(begun: str) -> list[str]:
    return glob.glob(f"{glob.escape(begun)}*.toml")


def _offer(names: list[str], begun: str) -> list[str]:
    return sorted({name for name in names if name.startswith(begun)})
