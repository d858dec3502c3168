"""The `forgebuild` command: its sections, its start-up, and how it reports a failure."""

import atexit
import gc
import os
import sys
from typing import Any, NoReturn

import click

from forgebuild import __version__
from forgebuild.cli import build, check, clusters, maintain, recipes, share, start
from forgebuild.cli.groups import Group
from forgebuild.cli.streams import guard_streams
from forgebuild.system.errors import ForgeError, Interrupted

SECTIONS = {
    "Start": start.commands,
    "Build": build.commands,
    "Check": check.commands,
    "Share": share.commands,
    "Use a cluster": clusters.commands,
    "Write recipes": recipes.commands,
    "Maintain": maintain.commands,
}


class _Main(Group):
    def sections(self) -> dict[str, click.Group]:
        return dict(SECTIONS)

    def main(self, *arguments: Any, **settings: Any) -> Any:
        # File names and keys must not turn on the locale, and only a new interpreter can change it.
        if sys.getfilesystemencoding() != "utf-8":
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        # Little here is cyclic garbage, and looking for it is much of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        guard_streams()
        try:
            return super().main(*arguments, **settings)
        except OSError as error:
            _fail(ForgeError(str(error), "Fix that, then run the same command again."))
        except ForgeError as error:
            _fail(error)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            sys.stdout.flush()  # A result that cannot be written is a failure.
        except KeyboardInterrupt:  # click would exit with 1.
            raise Interrupted("interrupted") from None
        except BrokenPipeError as error:  # Not of stdout, so click must not silence it.
            raise ForgeError(str(error), "Run the same command again.") from error


def _fail(error: ForgeError) -> NoReturn:
    word = "error" if error.exit_status in (1, 2) else "stopped"
    click.echo(f"{word}: {error.message}", err=True)
    if error.hint:
        click.echo(error.hint, err=True)
    sys.exit(error.exit_status)


@click.group(
    cls=_Main,
    commands=[command for section in SECTIONS.values() for command in section.commands.values()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Build tuned deep-learning stacks from source.

    In your project's folder, run `forgebuild init` and then `forgebuild build`. Or choose a
    bundled stack from `forgebuild list`, as in `forgebuild build starter`.

    STACK is a stack file, a bundled stack, or one recipe as NAME or NAME@VERSION. Left out, it is
    ./forge.toml. PREFIX is the folder that a build wrote. Either can stand for the other.

    Downloads, work trees and finished stages are kept in $FORGEBUILD_HOME, by default
    ~/.local/share/forgebuild.
    """
