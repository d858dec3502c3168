"""What a build system has to say about a stage."""

from collections.abc import Callable

import msgspec

from forgebuild.spec.stage import Stage
from forgebuild.system.variables import Assignments


class Program(msgspec.Struct, frozen=True):
    """Run without a shell, after `$NAME` is expanded in each argument."""

    argv: tuple[str, ...]


class Script(msgspec.Struct, frozen=True):
    """Run by `bash -euo pipefail`, with the arguments in `"$@"`."""

    text: str
    args: tuple[str, ...] = ()


Command = Program | Script


class Steps(msgspec.Struct, frozen=True):
    """Commands run in the source folder. They hold variables in place of paths and job counts."""

    configure: tuple[Command, ...] = ()
    build: tuple[Command, ...] = ()
    install: tuple[Command, ...] = ()
    env: Assignments = ()  # For every step, and part of the key.


class Builder(msgspec.Struct, frozen=True):
    steps: Callable[[Stage], Steps]
    # Whether it knows which objects a changed file affects, and can be configured again in place.
    incremental: bool = False
    runs_make: bool = False  # Whether its build step is make, which skips what is done.
    # What it adds to a stage's arguments to cross-compile for an architecture.
    cross_args: Callable[[str], tuple[str, ...]] = lambda arch: ()
    # For its own steps, and not in a key: they only tell a project where it was to install anyway.
    variables: Assignments = ()
    host_programs: tuple[str, ...] = ()  # Required of the host, before anything is built.
    # Recipes that it adds to each stage's own lists.
    depends: tuple[str, ...] = ()
    build_depends: tuple[str, ...] = ()


def run(*argv: str) -> tuple[Command, ...]:
    return (Program(argv),)
