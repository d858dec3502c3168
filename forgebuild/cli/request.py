"""The options of every command that takes a stack."""

import functools
import shlex
from collections.abc import Callable
from typing import Any

import click
from msgspec.structs import replace

from forgebuild.cli.completion import complete_profile, complete_stack
from forgebuild.engine.last_options import last_options
from forgebuild.engine.request import Request, make_request
from forgebuild.spec.fields import LEVELS, Level
from forgebuild.spec.selection import select

__all__ = [
    "Request",
    "profile_options",
    "takes_built_stack",
    "takes_stack",
    "warn_of_dropped_options",
]


def profile_options(function: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--profile",
            shell_complete=complete_profile,
            metavar="NAME|FILE",
            help="The machine.  [default: as `forgebuild config` shows]",
        ),
        click.option(
            "--optimize", type=click.Choice(LEVELS), help="Overrides the profile's level."
        ),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="KEY=VALUE",
            help="Overrides a key of the profile, or a recipe.NAME key of the stack.",
        ),
    )
    for option in reversed(options):
        function = option(function)
    return function


def takes_stack(function: Callable[..., None]) -> Callable[..., None]:
    """Adds STACK and its options to a command, which gets a `Request` in their place."""
    return _with_request(function, as_last_built=False)


def takes_built_stack(function: Callable[..., None]) -> Callable[..., None]:
    """As `takes_stack`, but with no options given, those of the stack's last build apply."""
    return _with_request(function, as_last_built=True)


def _with_request(function: Callable[..., None], *, as_last_built: bool) -> Callable[..., None]:
    @click.argument("stack", shell_complete=complete_stack)
    @profile_options
    @functools.wraps(function)
    def command(
        stack: str, profile: str | None, optimize: Level | None, settings: list[str], **rest: Any
    ) -> None:
        if as_last_built and not (profile or optimize or settings):
            profile, optimize, settings = _as_last_built(stack)
        given = [("profile", profile), ("optimize", optimize), *(("set", s) for s in settings)]
        arguments = (stack, *(f"--{name}={value}" for name, value in given if value))
        request = make_request(select(stack, profile, optimize, settings))
        function(replace(request, arguments=arguments), **rest)

    return command


def warn_of_dropped_options(request: Request) -> None:
    """Without them a build starts again, which may cost hours."""
    stack, *given = request.arguments
    if not given and (words := last_options(stack)):
        click.echo(
            f"Its last build had options that this command lacks: {shlex.join(words)}", err=True
        )


def _as_last_built(stack: str) -> tuple[str | None, Level | None, list[str]]:
    """The profile, level and settings of the stack's last build, of which the user is told."""
    if words := last_options(stack):
        click.echo(f"Using the options of its last build: {shlex.join(words)}", err=True)
    pairs = [word.partition("=")[::2] for word in words]
    level = next((level for level in LEVELS if ("--optimize", level) in pairs), None)
    return dict(pairs).get("--profile"), level, [text for name, text in pairs if name == "--set"]
