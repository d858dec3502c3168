"""Our kinds of click group and command."""

from typing import Any

import click

from forgebuild.system.errors import ForgeError, InputError


def summary_of(command: click.Command) -> str:
    """Return the first paragraph of the command's help, on one line."""
    return " ".join((command.help or "").partition("\n\n")[0].split())


class Group(click.Group):
    """Lists its commands in their own order, each with its whole summary, and suggests one."""

    def sections(self) -> dict[str, click.Group]:
        return {"Commands": self}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, section in self.sections().items():
            rows = [(name.ljust(width), summary_of(c)) for name, c in section.commands.items()]
            with formatter.section(title):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in self.commands and not name.startswith("-") and not ctx.resilient_parsing:
            from forgebuild.spec.mistakes import suggest

            raise InputError(
                f"{ctx.command_path} has no command {name!r}", suggest(name, self.commands)
            )
        return super().resolve_command(ctx, args)


class OptionalFirst(click.Command):
    """A command such as `log [STACK] STAGE`, in which the first of two arguments may be left out.

    click fills arguments from the left, and would take a lone word for the first.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, _ = self.make_parser(ctx).parse_args(list(args))
        names = [each.name for each in self.params if isinstance(each, click.Argument)]
        words = [value for name, value in values.items() if name in names and type(value) is str]
        if len(words) == 1 and not ctx.resilient_parsing:
            args = ["", *args]
        return super().parse_args(ctx, args)


class JobCommand(click.Command):
    """A command that can run as a job of a submission."""

    def invoke(self, ctx: click.Context) -> Any:
        """End the submission if the job fails as early as in reading its stack."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            script = ctx.params["as_job"]
            if not script:
                raise
            from forgebuild.engine.batch.job import BatchJob

            BatchJob.of(script).fail_early(error.message)
            raise ForgeError(error.message, error.hint) from error  # PJM's chain stops at status 1.
